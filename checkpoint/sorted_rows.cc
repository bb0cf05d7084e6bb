#include "checkpoint/sorted_rows.h"

#include <algorithm>
#include <bit>

#include "checkpoint/store.h"
#include "table/tablet.h"

namespace oarlock {
namespace {

struct Entry {
  uint64_t mixed;
  size_t place;
  uint64_t key;
};

}  // namespace

StatusOr<SortedRows> SortedRows::Open(Storage& storage, const std::string& checkpoint_dir,
                                      const pb::Manifest& manifest) {
  OARLOCK_ASSIGN(StoredRows stored, StoredRows::Open(storage, checkpoint_dir, manifest));
  return SortedRows(std::move(stored), LifetimeSteps(manifest));
}

Status SortedRows::ForEach(const std::string& table, size_t buffer_bytes, Visitor visit) {
  const size_t row_bytes = stored_.layouts().at(table).width() * sizeof(float) + sizeof(Entry);
  for (int tablet = 0; tablet < kTablets; ++tablet) {
    const size_t rows = std::max<int64_t>(stored_.Count(table, tablet), 0);
    const int bits = std::bit_width(rows * row_bytes / buffer_bytes);
    for (uint64_t slice = 0; slice >> bits == 0; ++slice) {
      OARLOCK_TRY(VisitSlice(table, tablet, bits, slice, visit));
    }
  }
  return OkStatus();
}

Status SortedRows::VisitSlice(const std::string& table, int tablet, int bits, uint64_t slice,
                              Visitor visit) {
  const RowLayout& layout = stored_.layouts().at(table);
  std::vector<Entry> entries;
  std::vector<float> weights;
  OARLOCK_TRY(stored_.ForEach(table, tablet, [&](const char* record) {
    const uint64_t key = RowRecord::Key(record);
    if (bits > 0 && Mix64(key) << kTabletBits >> (64 - bits) != slice) return OkStatus();
    entries.push_back({Mix64(key), weights.size(), key});
    weights.resize(weights.size() + layout.width());
    layout.ReadWeights(record, layout.DecayFactor(record, steps_), &weights[entries.back().place]);
    return OkStatus();
  }));
  std::ranges::sort(entries, {}, &Entry::mixed);
  for (const Entry& entry : entries) {
    OARLOCK_TRY(visit(entry.key, &weights[entry.place]));
  }
  return OkStatus();
}

}  // namespace oarlock
