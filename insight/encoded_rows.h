#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "data/batch.h"
#include "data/features/side_table.h"
#include "insight/row_sample.h"

namespace oarlock {

// Row i takes the column's value from row donors[i]. By default, no column moves.
struct ColumnShuffle {
  std::string column;
  std::span<const uint32_t> donors;

  size_t RowFor(const std::string& source, size_t row) const {
    return !donors.empty() && source == column ? donors[row] : row;
  }
};

// The good rows of a sample, as a model takes them. It can give them as they would be if one column
// had been shuffled in the files, or for a side table's column, after the join.
//
// Each row is parsed once, by its own file's layout. A feature of one column then moves as it is. A
// cross is made anew from its members' keys, and a distance between two times from those times.
//
// It owns the rows, and does not change once it is made, so any thread may call it.
class EncodedRows {
 public:
  // A sample with no good row is a Mistake.
  static StatusOr<EncodedRows> Of(const RowSample& sample, const SideTables& tables);

  const pb::DataConfig& recipe() const { return recipe_; }
  size_t rows() const { return all_.rows(); }
  // Their `file` is a place among the sample's.
  const std::vector<BadRow>& bad_rows() const { return all_.bad_rows; }
  // For each of the sample's records, in order, whether it is one of the rows.
  std::vector<bool> AreGood() const;

  // These three stay with their row in any shuffle.
  std::span<const float> LabelsOf(size_t row) const;
  float WeightOf(size_t row) const { return all_.weights.empty() ? 1 : all_.weights[row]; }
  // Empty without data.group.
  std::span<const uint64_t> GroupOf(size_t row) const;

  // Replaces `batch` with the features of those rows. Its labels are zeros.
  void Fill(Range rows, const ColumnShuffle& shuffle, Batch& batch) const;

 private:
  explicit EncodedRows(const pb::DataConfig& recipe);
  void Parse(const SampledFile& file, int32_t index, const SideTables& tables);
  void FillDense(Range rows, const ColumnShuffle& shuffle, std::vector<float>& numbers) const;
  SparseValues SingleKeys(int slot, Range rows, const ColumnShuffle& shuffle) const;
  SparseValues CrossKeys(int slot, Range rows, std::span<const SparseValues> singles) const;
  template <typename Feature>
  Batch Distances(const Feature& feature, int first_time, Range rows,
                  const ColumnShuffle& shuffle) const;

  pb::DataConfig recipe_;
  // Also has a sparse feature for each column that only crosses read, and after the recipe's dense
  // features, two for the times of each distance.
  pb::DataConfig wider_;
  Batch all_;  // By `wider_`.
  // For each of its dense and sparse features that is a distance: where its times are in a row.
  std::vector<int> dense_times_;
  std::vector<int> sparse_times_;
  size_t times_per_row_ = 0;
  std::vector<double> unix_seconds_;  // Row-major. NaN for a missing time.
};

}  // namespace oarlock
