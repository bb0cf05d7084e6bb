#include "pserver/table_pipeline.h"

#include <utility>

#include "base/simd.h"
#include "kernels/cpu/with_width.h"

namespace oarlock {
namespace {

OARLOCK_CLONED void GatherRows(const float* from, std::span<const uint32_t> places,
                               size_t row_width, float* to) {
  WithWidth<1, 16, 17>(row_width, [=](auto width) __attribute__((always_inline)) {
    for (size_t i = 0; i < places.size(); ++i)
      simd::Scale(to + i * width, from + size_t{places[i]} * width, 1, width);
  });
}

// The part of `all` that has `width` values for each key in `range`.
template <typename T>
std::span<T> Of(std::vector<T>& all, Range range, size_t width = 1) {
  return {all.data() + range.begin * width, range.size() * width};
}

void Grow(std::vector<float>& values, size_t size) {
  if (values.size() < size) values.resize(size);
}

}  // namespace

TablePipeline::TablePipeline(Table* table, int senders, const MergedKeys::FeatureOrder* features,
                             ThreadPool* pool)
    : table_(table),
      features_(features),
      pool_(pool),
      open_{std::vector<Keys>(senders), MergedKeys(pool)},
      announced_{std::vector<Keys>(senders), MergedKeys(pool)} {}

Status TablePipeline::CheckFits(const StepCall& call, const StepCall::Table& part,
                                int sender) const {
  const size_t pushed = call.pushed_step ? open_.senders[sender].size() : 0;
  if (part.gradients.size() != pushed * part.width)
    return Mistake("the push does not fit the pull");
  const size_t pulled = call.pulls ? announced_.senders[sender].size() : 0;
  if (part.weights.size() != pulled * part.width ||
      (!part.has_rows.empty() && part.has_rows.size() != pulled)) {
    return Mistake("the pull does not fit the keys that were announced");
  }
  return OkStatus();
}

void TablePipeline::MergeAnnounced() {
  if (!std::exchange(announced_.is_merged, true))
    announced_.merged.Merge(announced_.senders, *features_);
}

Status TablePipeline::Pair() {
  wanted_ = announced_.merged.LayOutAfter(open_.merged);
  Keys& keys = announced_.merged.laid();
  const Range untouched = {wanted_, keys.size()};
  Grow(weights_, keys.size() * table_->width());
  return table_->ReadUntouched(Of(keys.keys, untouched), Of(weights_, untouched, table_->width()),
                               Of(keys.rows, untouched), *pool_);
}

bool TablePipeline::Sum(Parts parts, SenderSum& summer) {
  if (!open_.is_merged) {
    gradients_ = parts[0]->gradients.data();
    return true;
  }
  std::vector<const float*> pushed;
  for (const StepCall::Table* part : parts) pushed.push_back(part->gradients.data());
  const size_t floats = open_.merged.laid().size() * table_->width();
  Grow(sums_, floats);
  gradients_ = sums_.data();
  return summer.SumRows(open_.merged, pushed, table_->width(), {sums_.data(), floats});
}

Status TablePipeline::ApplyPart(Range range) {
  Keys& keys = applying_;
  if (range.size() == 0) return OkStatus();
  const size_t width = table_->width();
  return table_->ApplyPart(update_, Of(keys.keys, range), Of(keys.features, range),
                           Of(keys.rows, range),
                           {gradients_ + range.begin * width, range.size() * width}, *pool_);
}

Status TablePipeline::ApplyWanted(const Update& update) {
  update_ = update;
  // Advance is about to use the open step's arrays for other keys.
  std::swap(applying_, open_.distinct());
  applied_ = std::min(wanted_, applying_.size());
  return ApplyPart({0, applied_});
}

Status TablePipeline::ApplyRest() { return ApplyPart({applied_, applying_.size()}); }

Status TablePipeline::ReadAll(std::span<float> weights) {
  Keys& keys = announced_.distinct();
  return table_->ReadRows(keys.keys, Table::Missing::kFirstWeights, weights, keys.rows, *pool_);
}

Status TablePipeline::Answer(Parts parts, bool is_paired) {
  if (parts.size() > 1) MergeAnnounced();
  const size_t width = table_->width();
  Keys& keys = announced_.distinct();
  if (!announced_.is_merged) {
    OARLOCK_TRY(ReadAll(parts[0]->weights));
    MarkFound(keys.rows, parts[0]->has_rows);
    return OkStatus();
  }
  if (is_paired) {
    const Range touched = {0, applied_};
    std::copy_n(applying_.rows.begin(), applied_, keys.rows.begin());
    OARLOCK_TRY(table_->ReadApplied(Of(keys.keys, touched), Of(keys.rows, touched),
                                    Of(weights_, touched, width), *pool_));
  } else {
    announced_.merged.LayOut();
    Grow(weights_, keys.size() * width);
    OARLOCK_TRY(ReadAll(Of(weights_, {0, keys.size()}, width)));
  }
  // Tasks take runs of the senders' keys as if all stood in one list.
  std::vector<size_t> starts = {0};
  for (const StepCall::Table* part : parts)
    starts.push_back(starts.back() + part->weights.size() / width);
  pool_->RunRanges(starts.back(), kFloatsPerTask / width + 1, [&](Range range) {
    for (size_t sender = 0; sender < parts.size(); ++sender) {
      const size_t begin = std::max(range.begin, starts[sender]);
      const size_t end = std::min(range.end, starts[sender + 1]);
      if (begin >= end) continue;
      const size_t first = begin - starts[sender];
      const std::span places =
          announced_.merged.PlacesOf(static_cast<int>(sender)).subspan(first, end - begin);
      GatherRows(weights_.data(), places, width, parts[sender]->weights.data() + first * width);
      for (size_t i = 0; i < places.size() && !parts[sender]->has_rows.empty(); ++i)
        parts[sender]->has_rows[first + i] = keys.rows[places[i]] != 0 ? 1 : 0;
    }
  });
  return OkStatus();
}

void TablePipeline::Advance(Parts parts) {
  std::swap(open_, announced_);
  announced_.is_merged = false;
  wanted_ = SIZE_MAX;
  for (size_t sender = 0; sender < parts.size(); ++sender)
    announced_.senders[sender].Assign(parts[sender]->keys, parts[sender]->features);
}

}  // namespace oarlock
