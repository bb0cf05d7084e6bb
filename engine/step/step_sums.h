// The sums of a step's gradients in host memory. A worker meets few of a step's keys, so the cost
// of adding its sums to another's, and of emptying them, goes by those keys and not by all.
#pragma once

#include <span>
#include <vector>

#include "engine/plan/model_plan.h"

namespace oarlock {

// How a step's sums lie in one array: the dense values, and then each table's rows. The array is
// cut into granules of a row or a cache line, and each granule has a mark. Threads may share it
// between calls of Reset.
class SumLayout {
 public:
  struct Segment {
    Range floats;
    size_t granule_floats;
    int keys_per_granule_bits;
    size_t first_mark;
  };

  // Some granules of one segment, which one task can take on its own.
  struct Piece {
    size_t segment;
    Range granules;
  };

  // The tables' rows lie at `table_offsets`, counted from the end of the dense values.
  void Reset(const ModelPlan& plan, size_t dense_floats, std::span<const size_t> table_offsets);

  size_t floats() const { return segments_.back().floats.end; }
  size_t marks() const { return marks_; }
  const Segment& segment(size_t index) const { return segments_[index]; }
  const Segment& table(size_t index) const { return segments_[1 + index]; }
  std::span<const Piece> pieces() const { return pieces_; }
  Range FloatsOf(const Piece& piece) const;

  // Runs `body` on every piece.
  void ForEachPiece(ThreadPool& pool, absl::FunctionRef<void(const Piece&)> body) const;

 private:
  void Append(Range floats, size_t granule_floats, int keys_per_granule_bits);

  std::vector<Segment> segments_;
  std::vector<Piece> pieces_;
  size_t marks_ = 0;
};

// The gradients of some of a step's rows. A granule with no mark counts as zeros, whatever its
// memory holds. So emptying the sums writes only marks, and empty sums suit any layout that they
// have room for. Not thread-safe, but threads may work on different pieces at once.
class StepSums {
 public:
  // Makes room for `layout`, which the calls that follow go by. It must outlive them.
  void Fit(const SumLayout* layout);

  // Adds to the dense values. The parts follow each other, and together they are as long.
  void AddDense(std::span<const std::span<const float>> parts);
  void AddRows(size_t table, const Tensor& selected);
  // Gives empty sums these values: those of the dense segment, and the rows of all tables.
  void Assign(const float* dense, const float* rows, ThreadPool& pool);
  // Adds `other`, and leaves it empty.
  void Take(StepSums& other, const SumLayout::Piece& piece);
  void Take(StepSums& other);
  // Writes out the piece's values, zeros included, and returns them. The piece then counts as
  // empty, but the values stay until something is added.
  std::span<float> Settle(const SumLayout::Piece& piece);

  // Of settled pieces.
  std::span<float> values(Range floats) { return {values_.data() + floats.begin, floats.size()}; }

 private:
  const SumLayout* layout_ = nullptr;
  std::vector<float> values_;
  std::vector<uint8_t> marks_;
};

}  // namespace oarlock
