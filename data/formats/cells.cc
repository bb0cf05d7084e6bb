#include "data/formats/cells.h"

namespace oarlock::packed {
namespace {

bool TakeCount(std::string_view& row, uint32_t& count) {
  if (row.size() < sizeof(count)) return false;
  std::memcpy(&count, row.data(), sizeof(count));
  row.remove_prefix(sizeof(count));
  return true;
}

inline bool TakeValue(std::string_view& row, Cells& cells) {
  if (row.empty()) return false;
  uint32_t length = static_cast<uint8_t>(row[0]);
  row.remove_prefix(1);
  if (length >= kLong && (length == kList || !TakeCount(row, length))) return false;
  if (length > row.size()) return false;
  cells.Add(row.substr(0, length));
  row.remove_prefix(length);
  return true;
}

}  // namespace

bool Unpack(std::string_view row, Cells& cells) {
  cells.Clear();
  while (!row.empty()) {
    uint32_t count = 1;
    if (static_cast<uint8_t>(row[0]) == kList) {
      row.remove_prefix(1);
      if (!TakeCount(row, count)) return false;
    }
    for (; count > 0; --count) {
      if (!TakeValue(row, cells)) return false;
    }
    cells.EndCell();
  }
  return true;
}

}  // namespace oarlock::packed
