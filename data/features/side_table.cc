#include "data/features/side_table.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/hash.h"
#include "base/sealed.h"

namespace oarlock {
namespace {

constexpr Format kSideFormat = {"OARLSIDE", 1};

void AppendSized(std::string_view text, std::string& out) {
  const auto size = static_cast<uint32_t>(text.size());
  out.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(text);
}

// It takes nothing past the end.
std::string_view TakeSized(std::string_view& bytes) {
  uint32_t size = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&size), sizeof(size)));
  const std::string_view text = bytes.substr(0, size);
  bytes.remove_prefix(text.size());
  return text;
}

}  // namespace

SideTable::SideTable(std::string bytes)
    : bytes_(std::move(bytes)), digest_(Cat("x", absl::Hex(Hash64(bytes_), absl::kZeroPad16))) {
  ForEach([&](std::string_view key, std::string_view row) { by_key_.emplace(AbslView(key), row); });
}

void SideTable::AppendRow(std::string_view key, std::string_view row, std::string& rows) {
  AppendSized(key, rows);
  AppendSized(row, rows);
}

std::shared_ptr<const SideTable> SideTable::Of(std::string_view rows) {
  return std::shared_ptr<const SideTable>(new SideTable(kSideFormat.Seal(rows)));
}

StatusOr<std::shared_ptr<const SideTable>> SideTable::Read(Storage& storage,
                                                           const std::string& path,
                                                           const pb::Join& join) {
  const std::string what = Cat(path, ", the side table ", Quote(join.name()));
  StatusOr<std::string> bytes = storage.ReadAll(path);
  if (absl::IsNotFound(bytes.status())) return Error(StatusCode::kDataLoss, what, ", is missing");
  OARLOCK_TRY(bytes.status());
  OARLOCK_TRY(Annotate(kSideFormat.Unseal(*bytes).status(), what));
  std::shared_ptr<const SideTable> table(new SideTable(*std::move(bytes)));
  if (table->digest() == join.digest()) return table;
  return Error(StatusCode::kDataLoss, what, ", is of another model");
}

void SideTable::ForEach(
    absl::FunctionRef<void(std::string_view key, std::string_view row)> visit) const {
  std::string_view rest = std::string_view(bytes_).substr(Format::kHeaderBytes);
  rest.remove_suffix(sizeof(uint64_t));  // The checksum.
  while (!rest.empty()) {
    const std::string_view key = TakeSized(rest);
    visit(key, TakeSized(rest));
  }
}

StatusOr<SideTables> SideTables::Read(Storage& storage, const pb::DataConfig& data,
                                      const std::vector<std::string>& paths,
                                      const SideTables& known) {
  if (std::ssize(paths) != data.join_size())
    return Error(StatusCode::kDataLoss, "the model does not list its side tables");
  SideTables tables;
  for (const pb::Join& join : data.join()) {
    const auto found = std::ranges::find(known, join.digest(), &SideTable::digest);
    StatusOr<std::shared_ptr<const SideTable>> table =
        found != known.end() ? *found : SideTable::Read(storage, paths[tables.size()], join);
    OARLOCK_ASSIGN(tables.emplace_back(), std::move(table));
  }
  return tables;
}

}  // namespace oarlock
