#include "engine/step/step_sums.h"

#include <algorithm>
#include <array>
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

// to += from, where `to` counts as zeros unless it is `marked`.
OARLOCK_INLINE void AddToGranule(float* to, const float* from, size_t count, bool marked) {
  static constexpr std::array<float, 2 * kCacheLineFloats> kZeros = {};
  if (count > kZeros.size() && !marked) {
    std::memcpy(to, from, count * sizeof(float));
    return;
  }
  // Whether a key has come before cannot be predicted, so this picks an address and takes no
  // branch.
  const std::array<const float*, 2> olds = {kZeros.data(), to};
  const float* old = olds[marked ? 1 : 0];
  size_t i = 0;
  for (; i + 16 <= count; i += 16) {
    simd::SetSixteen(
        to + i, [=](size_t k) __attribute__((always_inline)) { return old[i + k] + from[i + k]; });
    asm("");  // As in simd::Add.
  }
  for (; i < count; ++i) to[i] = old[i] + from[i];
}

// One segment of some sums.
struct Granules {
  float* values;
  uint8_t* marks;
};

// For a table whose granules are its rows.
OARLOCK_CLONED void AddWideRows(const Tensor& selected, Granules sums) {
  constexpr size_t kAhead = 12;
  const std::span ids(selected.row_ids, selected.shape[0]);
  WithWidth<16, 17>(
      selected.shape[1], [=, rows = selected.floats()](auto width) __attribute__((always_inline)) {
        for (size_t i = 0; i < ids.size(); ++i) {
          if (i + kAhead < ids.size()) {
            __builtin_prefetch(sums.values + ids[i + kAhead] * width, 1);
            __builtin_prefetch(sums.values + ids[i + kAhead] * width + width - 1, 1);
          }
          const int64_t id = ids[i];
          AddToGranule(sums.values + id * width, rows + i * width, width, sums.marks[id] != 0);
          sums.marks[id] = 1;
        }
      });
}

// For a table whose granules have 2^shift rows. The segment has `floats`.
OARLOCK_CLONED void AddNarrowRows(const Tensor& selected, Granules sums, int shift, size_t floats) {
  const std::span ids(selected.row_ids, selected.shape[0]);
  WithWidth<1>(selected.shape[1], [=, rows = selected.floats()](
                                      auto width) __attribute__((always_inline)) {
    const size_t size = width << shift;
    for (size_t i = 0; i < ids.size(); ++i) {
      const size_t granule = ids[i] >> shift;
      if (sums.marks[granule] == 0) [[unlikely]] {
        sums.marks[granule] = 1;
        std::fill_n(sums.values + granule * size, std::min(size, floats - granule * size), 0.0F);
      }
      simd::Add(sums.values + ids[i] * width, rows + i * width, width);
    }
  });
}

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
          AddToGranule(to.values + begin, from.values + begin, count, to.marks[granule] != 0);
        };
        begin + size <= floats ? move(size) : move(floats - begin);
        to.marks[granule] = 1;
      }
    }
  });
}

void ZeroUnmarked(Granules sums, Range granules, size_t granule_floats, size_t floats) {
  const uint8_t* end = sums.marks + granules.end;
  for (const uint8_t* mark = sums.marks + granules.begin; mark < end; ++mark) {
    mark = static_cast<const uint8_t*>(std::memchr(mark, 0, end - mark));
    if (mark == nullptr) return;
    const size_t begin = (mark - sums.marks) * granule_floats;
    std::fill_n(sums.values + begin, std::min(granule_floats, floats - begin), 0.0F);
  }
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

void StepSums::AddDense(std::span<const std::span<const float>> parts) {
  const size_t floats = layout_->segment(0).floats.size();
  const std::span marks(marks_.data(), (floats + kDenseGranuleFloats - 1) / kDenseGranuleFloats);
  const bool is_empty = std::ranges::find(marks, 1) == marks.end();
  float* to = values_.data();
  if (!is_empty) ZeroUnmarked({to, marks.data()}, {0, marks.size()}, kDenseGranuleFloats, floats);
  for (const std::span<const float> part : parts) {
    (is_empty ? simd::CopyPlusZero : simd::Accumulate)(to, part.data(), part.size());
    to += part.size();
  }
  OARLOCK_CHECK(to == values_.data() + floats);
  std::ranges::fill(marks, 1);
}

void StepSums::AddRows(size_t table, const Tensor& selected) {
  const SumLayout::Segment& own = layout_->table(table);
  const Granules sums = {values_.data() + own.floats.begin, marks_.data() + own.first_mark};
  if (own.keys_per_granule_bits == 0) return AddWideRows(selected, sums);
  AddNarrowRows(selected, sums, own.keys_per_granule_bits, own.floats.size());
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

std::span<float> StepSums::Settle(const SumLayout::Piece& piece) {
  const SumLayout::Segment& own = layout_->segment(piece.segment);
  uint8_t* marks = marks_.data() + own.first_mark;
  ZeroUnmarked({values_.data() + own.floats.begin, marks}, piece.granules, own.granule_floats,
               own.floats.size());
  std::fill_n(marks + piece.granules.begin, piece.granules.size(), 0);
  return values(layout_->FloatsOf(piece));
}

}  // namespace oarlock
