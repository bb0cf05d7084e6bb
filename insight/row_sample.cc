#include "insight/row_sample.h"

#include <algorithm>

#include "base/random.h"
#include "data/order/holdout.h"
#include "data/order/row_clock.h"
#include "insight/source_columns.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// Gives each row a random rank, and keeps the rows of the lowest ranks that fit its limits.
class Reservoir {
 public:
  struct Entry {
    uint64_t rank;
    int32_t file;
    int64_t row;
    SampledRecord record;
  };

  Reservoir(const pb::DataConfig& recipe, const SampleOptions& options)
      : seed_(options.seed),
        most_rows_(options.most_rows > 0 ? options.most_rows : UsualSampleRows(recipe)),
        most_bytes_(options.most_bytes),
        // The labels, and as many predictions.
        batch_bytes_(sizeof(float) * (DenseWidth(recipe) + 2 * PredictedCount(recipe)) +
                     sizeof(uint64_t) * recipe.sparse_size()) {}

  void Offer(int32_t file, int64_t row, const Record& record) {
    const uint64_t rank =
        Random({seed_, static_cast<uint64_t>(file), static_cast<uint64_t>(row)}).Next();
    if (rank > highest_rank_) return;
    heap_.push_back({rank, file, row, {record.line, std::string(record.text)}});
    bytes_ += BytesOf(heap_.back());
    std::ranges::push_heap(heap_, {}, &Entry::rank);
    while (std::ssize(heap_) > most_rows_ || bytes_ > most_bytes_) {
      std::ranges::pop_heap(heap_, {}, &Entry::rank);
      // No later row may take the room that this one leaves, or short rows would be favoured.
      highest_rank_ = heap_.back().rank;
      bytes_ -= BytesOf(heap_.back());
      heap_.pop_back();
    }
  }

  std::vector<Entry> TakeInOrder() {
    std::ranges::sort(heap_, {}, [](const Entry& each) { return std::pair(each.file, each.row); });
    return std::move(heap_);
  }

 private:
  int64_t BytesOf(const Entry& entry) const {
    return batch_bytes_ + static_cast<int64_t>(sizeof(entry) + entry.record.text.size());
  }

  uint64_t seed_;
  int64_t most_rows_;
  int64_t most_bytes_;
  int64_t batch_bytes_;  // Of one row.
  uint64_t highest_rank_ = UINT64_MAX;
  int64_t bytes_ = 0;
  std::vector<Entry> heap_;
};

StatusOr<KeptLayout> FindLabelledLayout(Storage& storage, const std::string& path,
                                        const pb::DataConfig& data,
                                        const std::vector<std::string>& kept) {
  StatusOr<KeptLayout> layout = FindKeptLayout(storage, path, data, Labels::kEvaluated, kept);
  if (layout.ok() || !FindKeptLayout(storage, path, data, Labels::kIgnored, kept).ok())
    return layout;
  return Annotate(layout.status(), "a model can be measured only on rows with labels");
}

Status OfferRows(Storage& storage, const pb::DataConfig& data, const RowFilter& filter,
                 int32_t index, SampledFile& file, Reservoir& reservoir) {
  const Layout& layout = file.layout.layout;
  OARLOCK_ASSIGN(const auto source, OpenRecords(storage, file.path, layout));
  std::optional<RowClock> clock;
  if (filter.is_by_time()) clock.emplace(data, layout);
  for (;; ++file.all_rows) {
    OARLOCK_ASSIGN(const std::optional<Record> record, source->Next());
    if (!record) return OkStatus();
    if (!filter.Passes(index, file.all_rows, clock && clock->IsLatest(*record))) continue;
    ++file.offered_rows;
    reservoir.Offer(index, file.all_rows, *record);
  }
}

}  // namespace

int64_t RowSample::offered_rows() const {
  int64_t rows = 0;
  for (const SampledFile& file : files) rows += file.offered_rows;
  return rows;
}

int64_t RowSample::drawn_rows() const {
  int64_t rows = 0;
  for (const SampledFile& file : files) rows += std::ssize(file.records);
  return rows;
}

int64_t UsualSampleRows(const pb::DataConfig& recipe) {
  constexpr int64_t kCells = 10'000'000;
  const int64_t columns = std::max<int64_t>(std::ssize(SourceColumnsOf(recipe)), 1);
  return std::clamp<int64_t>(kCells / columns, 1000, 100'000);
}

StatusOr<RowSample> DrawSample(Storage& storage, const pb::DataConfig& recipe,
                               const std::vector<std::string>& paths,
                               const SampleOptions& options) {
  RowSample sample{recipe};
  const RowFilter filter =
      options.held_out_by ? RowFilter::Evaluation(*options.held_out_by) : RowFilter();
  if (filter.is_by_time()) {
    sample.data.set_eval_time(options.held_out_by->eval_time());
    sample.data.set_eval_from(options.held_out_by->eval_from());
  }
  // A wrong file is named before the time goes into reading the others.
  for (const std::string& path : paths) {
    OARLOCK_ASSIGN(KeptLayout layout, FindLabelledLayout(storage, path, sample.data, options.kept));
    sample.files.push_back({path, std::move(layout)});
  }
  OARLOCK_TRY(CheckKeptNames(storage, paths, sample.data, options.kept));
  Reservoir reservoir(recipe, options);
  for (int32_t i = 0; i < std::ssize(paths); ++i)
    OARLOCK_TRY(OfferRows(storage, sample.data, filter, i, sample.files[i], reservoir));
  for (Reservoir::Entry& entry : reservoir.TakeInOrder())
    sample.files[entry.file].records.push_back(std::move(entry.record));
  return sample;
}

}  // namespace oarlock
