// A uniform sample of the labelled rows in some files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/results/kept_cells.h"

namespace oarlock {

struct SampleOptions {
  int64_t most_rows = 0;  // With 0, UsualSampleRows.
  // Of the records, and of the numbers that a batch has for each. A sample that would be larger has
  // fewer rows, and is still uniform.
  int64_t most_bytes = int64_t{1} << 30;
  uint64_t seed = 1;
  std::vector<std::string> kept;  // Further columns that the records must hold.
  // A job's data section. The files must then be that job's training files, in its order, and only
  // the rows that its eval_fraction holds out count.
  std::optional<pb::DataConfig> held_out_by;
};

struct SampledRecord {
  int64_t line = 0;
  std::string text;  // Decoded.
};

struct SampledFile {
  std::string path;
  KeptLayout layout;
  int64_t all_rows = 0;
  int64_t offered_rows = 0;            // Those that could have been drawn.
  std::vector<SampledRecord> records;  // In the file's order. Some may be bad rows.
};

struct RowSample {
  pb::DataConfig data;  // The recipe that the layouts are for.
  std::vector<SampledFile> files;

  int64_t offered_rows() const;
  int64_t drawn_rows() const;
};

// Shuffling takes time for each row and column, so a model of many columns gets fewer rows.
int64_t UsualSampleRows(const pb::DataConfig& recipe);

// Reads each file once, and parses no row. Every row has the same chance, wherever it lies. A file
// without the labels is a Mistake.
StatusOr<RowSample> DrawSample(Storage& storage, const pb::DataConfig& recipe,
                               const std::vector<std::string>& paths, const SampleOptions& options);

}  // namespace oarlock
