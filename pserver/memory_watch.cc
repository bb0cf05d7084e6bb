#include "pserver/memory_watch.h"

#include <algorithm>
#include <utility>

namespace oarlock {
namespace {

constexpr int64_t kLeastStrideBytes = int64_t{256} << 10;
// Other processes may take what was spare, so even with much to spare, the stride is only this or
// a sixteenth of the tables.
constexpr int64_t kUsualStrideBytes = int64_t{64} << 20;

// Rows that change during a save are copied, up to the bound of Pserver::IsCongested, into strings
// that grow by doubling.
int64_t SaveBytes(int64_t table_bytes) {
  return table_bytes / 8 + std::min(table_bytes / 4, int64_t{64} << 20);
}

}  // namespace

MemoryWatch::MemoryWatch(MemoryReader read, Job job, int64_t table_bytes)
    : read_(std::move(read)),
      job_(job),
      table_bytes_(table_bytes),
      check_at_bytes_(table_bytes + kLeastStrideBytes) {}

void MemoryWatch::NoteStep(int64_t table_bytes, int64_t copied_bytes) {
  const int64_t growth = table_bytes - std::exchange(table_bytes_, table_bytes);
  if (table_bytes < check_at_bytes_ || !shortage_.empty()) return;
  ahead_bytes_ = INT64_MAX;
  for (const MemoryLimit& limit : read_()) {
    // The other pservers are as large, and may be under this limit too, as far as its use allows.
    const int64_t sharers =
        std::clamp<int64_t>((limit.bytes - limit.free_bytes) / table_bytes, 1, job_.pservers);
    const int64_t reserve =
        std::max<int64_t>(SaveBytes(table_bytes) - copied_bytes, 0) + job_.steps_to_stop * growth;
    const int64_t spare = limit.free_bytes / sharers - reserve;
    if (spare < 0) {
      shortage_ = Cat("holds ", SizeText(table_bytes), " of tables, and ", limit.Describe());
      ahead_bytes_ = 0;
      return;
    }
    ahead_bytes_ = std::min(ahead_bytes_, spare / 4);
  }
  check_at_bytes_ = table_bytes + std::clamp(ahead_bytes_, kLeastStrideBytes,
                                             std::max(table_bytes / 16, kUsualStrideBytes));
}

}  // namespace oarlock
