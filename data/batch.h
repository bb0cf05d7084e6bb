#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace oarlock {

struct RowOrigin {
  int32_t file = 0;
  int64_t line = 0;
};

struct BadRow {
  RowOrigin origin;
  std::string reason;
  size_t good_rows_before = 0;      // Its place among the batch's rows.
  std::optional<bool> is_positive;  // By its first label, if that is binary and can be read.
};

// Row i has keys [offsets[i], offsets[i + 1]). A feature with one key in every row has no offsets.
struct SparseValues {
  std::vector<uint64_t> keys;
  std::vector<int64_t> offsets;
  std::vector<float> values;  // Of a weighted feature: one for each key.
};

// Parsed rows. Features are in the order of the job's data section.
struct Batch {
  std::vector<RowOrigin> origins;
  std::vector<float> labels;  // Row-major, by PredictedNames. Zeros where they are not read.
  std::vector<float> dense;   // Row-major.
  std::vector<SparseValues> sparse;
  std::vector<BadRow> bad_rows;
  std::vector<size_t> lane_ends;    // The number of rows up to each lane's last.
  std::vector<float> weights;       // Empty unless a weight column is read.
  std::vector<uint64_t> groups;     // Likewise, the hashes of data.group.
  std::vector<uint64_t> row_seeds;  // Of dropout. Empty unless the rows are a step's.
  // Counted only if the caller gives it a place for each dense and then each sparse feature.
  std::vector<int64_t> missing_rows;

  size_t rows() const { return origins.size(); }

  // Keeps the memory.
  void Clear(size_t sparse_features) {
    origins.clear();
    labels.clear();
    dense.clear();
    bad_rows.clear();
    lane_ends.clear();
    weights.clear();
    groups.clear();
    row_seeds.clear();
    missing_rows.assign(missing_rows.size(), 0);
    sparse.resize(sparse_features);
    for (SparseValues& values : sparse) {
      values.keys.clear();
      values.offsets.clear();
      values.values.clear();
    }
  }
};

}  // namespace oarlock
