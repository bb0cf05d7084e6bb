// Whether predictions come true as often as they say.
#pragma once

#include <span>
#include <vector>

#include "proto/job.pb.h"

namespace oarlock {

// Rows with neighbouring predictions. Its means are weighted.
struct CalibrationBin {
  int64_t rows = 0;
  double predicted = 0;
  double observed = 0;
  // A 95% interval of `observed`.
  double low = 0;
  double high = 0;
};

// Compares the predictions of one label with the outcomes. With many classes, it compares the
// chance of the likeliest class with how often that class is the right one. It keeps each row's
// prediction. Not thread-safe.
class Calibration {
 public:
  Calibration(const pb::DataConfig& data, size_t label);

  // Both spans have all of a row's.
  void AddRow(std::span<const float> predictions, std::span<const float> labels, float weight);
  // Up to `most_bins` of about as many rows each, rising. Equal predictions share a bin. None if
  // the predictions should be probabilities, and are not.
  std::vector<CalibrationBin> Bins(size_t most_bins);

 private:
  struct Row {
    float predicted;
    float observed;
    float weight;
  };

  CalibrationBin BinOf(std::span<const Row> rows) const;

  pb::ObjectiveKind objective_;
  size_t label_;
  bool is_defined_ = true;
  std::vector<Row> rows_;
};

}  // namespace oarlock
