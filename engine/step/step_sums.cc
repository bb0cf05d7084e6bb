#include "engine/step/step_sums.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/simd.h"
#include "kernels/cpu/with_width.h"

namespace oarlock {
namespace {

constexpr size_t kCacheLineFloats = 16;
constexpr size_t kDenseGranuleFloats = 1024;
// Marks are bytes, which cost one store to set, and are read a word at a time.
constexpr size_t kMarksPerWord = sizeof(uint64_t);

size_t WholeWords(size_t marks) {
  return (marks + kMarksPerWord - 1) / kMarksPerWord * kMarksPerWord;
}

OARLOCK_CLONED void AddSelectedRows(const Tensor& selected, float* sums, uint8_t* marks,
                                    int shift) {
  constexpr size_t kAhead = 12;
  const std::span ids(selected.row_ids, selected.shape[0]);
  WithWidth<1, 16, 17>(selected.shape[1],
                       [=, rows = selected.floats()](auto width) __attribute__((always_inline)) {
                         for (size_t i = 0; i < ids.size(); ++i) {
                           // Sums of one number each stay in the cache.
                           if (width > 1 && i + kAhead < ids.size()) {
                             __builtin_prefetch(sums + ids[i + kAhead] * width);
                             __builtin_prefetch(sums + ids[i + kAhead] * width + width - 1);
                           }
                           const int64_t id = ids[i];
                           simd::Add(sums + id * width, rows + i * width, width);
                           marks[id >> shift] = 1;
                         }
                       });
}

// One segment of some sums.
struct Granules {
  float* values;
  uint8_t* marks;
};

// The segment has `floats`, so its last granule may be short.
OARLOCK_CLONED void MoveMarked(Granules to, Granules from, Range granules, size_t granule_floats,
                               size_t floats) {
  WithWidth<16, 17>(granule_floats, [=](auto size) __attribute__((always_inline)) {
    for (size_t first = granules.begin; first < granules.end; first += kMarksPerWord) {
      uint64_t marked = 0;
      std::memcpy(&marked, from.marks + first, sizeof(marked));
      std::memset(from.marks + first, 0, sizeof(marked));
      for (; marked != 0; marked &= marked - 1) {
        const size_t granule = first + std::countr_zero(marked) / 8;
        const size_t begin = granule * size;
        const auto move = [&](size_t count) __attribute__((always_inline)) {
          simd::Add(to.values + begin, from.values + begin, count);
          std::memset(from.values + begin, 0, count * sizeof(float));
        };
        begin + size <= floats ? move(size) : move(floats - begin);
        to.marks[granule] = 1;
      }
    }
  });
}

// Copies and marks only the granules of `from` that are not all zeros.
OARLOCK_CLONED void CopyUnlessZero(Granules to, const float* from, Range granules,
                                   size_t granule_floats, size_t floats) {
  WithWidth<16, 17>(granule_floats, [=](auto size) __attribute__((always_inline)) {
    for (size_t granule = granules.begin; granule < granules.end; ++granule) {
      const size_t begin = granule * size;
      const auto copy = [&](size_t count) __attribute__((always_inline)) {
        uint32_t bits = 0;
        for (size_t i = 0; i < count; ++i) bits |= std::bit_cast<uint32_t>(from[begin + i]);
        if (bits == 0) return;
        std::memcpy(to.values + begin, from + begin, count * sizeof(float));
        to.marks[granule] = 1;
      };
      begin + size <= floats ? copy(size) : copy(floats - begin);
    }
  });
}

}  // namespace

void SumLayout::Reset(const ModelPlan& plan, size_t dense_floats,
                      std::span<const size_t> table_offsets) {
  segments_.clear();
  pieces_.clear();
  marks_ = 0;
  Append({0, dense_floats}, kDenseGranuleFloats, 0);
  for (size_t t = 0; t < plan.placement.tables.size(); ++t) {
    const size_t width = plan.placement.tables[t].width;
    const int bits =
        std::countr_zero(std::bit_floor(std::max<size_t>(kCacheLineFloats / width, 1)));
    Append({dense_floats + table_offsets[t], dense_floats + table_offsets[t + 1]}, width << bits,
           bits);
  }
}

void SumLayout::Append(Range floats, size_t granule_floats, int keys_per_granule_bits) {
  const size_t granules = (floats.size() + granule_floats - 1) / granule_floats;
  const size_t most = WholeWords(std::max<size_t>(kFloatsPerTask / granule_floats, 1));
  for (size_t first = 0; first < granules; first += most)
    pieces_.push_back({segments_.size(), {first, std::min(first + most, granules)}});
  segments_.push_back({floats, granule_floats, keys_per_granule_bits, marks_});
  marks_ += WholeWords(granules);
}

Range SumLayout::FloatsOf(const Piece& piece) const {
  const Segment& own = segments_[piece.segment];
  return {own.floats.begin + piece.granules.begin * own.granule_floats,
          std::min(own.floats.begin + piece.granules.end * own.granule_floats, own.floats.end)};
}

void SumLayout::ForEachPiece(ThreadPool& pool, absl::FunctionRef<void(const Piece&)> body) const {
  // The pieces of small tables are too short for a task each.
  const size_t grain = std::max<size_t>(pieces_.size() * kFloatsPerTask / floats(), 1);
  pool.RunRanges(pieces_.size(), grain, [&](Range range) {
    for (size_t i = range.begin; i < range.end; ++i) body(pieces_[i]);
  });
}

void StepSums::Fit(const SumLayout* layout) {
  layout_ = layout;
  if (values_.size() < layout->floats()) values_.resize(layout->floats());
  if (marks_.size() < layout->marks()) marks_.resize(layout->marks());
}

float* StepSums::MarkDense() {
  const size_t floats = layout_->segment(0).floats.size();
  std::fill_n(marks_.begin(), (floats + kDenseGranuleFloats - 1) / kDenseGranuleFloats, 1);
  return values_.data();
}

void StepSums::AddRows(size_t table, const Tensor& selected) {
  const SumLayout::Segment& own = layout_->table(table);
  AddSelectedRows(selected, values_.data() + own.floats.begin, marks_.data() + own.first_mark,
                  own.keys_per_granule_bits);
}

void StepSums::Assign(const float* dense, const float* rows, ThreadPool& pool) {
  const size_t dense_floats = layout_->segment(0).floats.size();
  layout_->ForEachPiece(pool, [&](const SumLayout::Piece& piece) {
    const SumLayout::Segment& own = layout_->segment(piece.segment);
    CopyUnlessZero({values_.data() + own.floats.begin, marks_.data() + own.first_mark},
                   piece.segment == 0 ? dense : rows + (own.floats.begin - dense_floats),
                   piece.granules, own.granule_floats, own.floats.size());
  });
}

void StepSums::Take(StepSums& other, const SumLayout::Piece& piece) {
  const SumLayout::Segment& own = layout_->segment(piece.segment);
  const auto granules_of = [&](StepSums& sums) {
    return Granules{sums.values_.data() + own.floats.begin, sums.marks_.data() + own.first_mark};
  };
  MoveMarked(granules_of(*this), granules_of(other), piece.granules, own.granule_floats,
             own.floats.size());
}

void StepSums::Take(StepSums& other) {
  for (const SumLayout::Piece& piece : layout_->pieces()) Take(other, piece);
}

void StepSums::Clear(const SumLayout::Piece& piece) {
  std::ranges::fill(values(layout_->FloatsOf(piece)), 0.0F);
}

}  // namespace oarlock
