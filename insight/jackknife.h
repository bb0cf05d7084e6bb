// Metrics of rows that are dealt into blocks, from which the jackknife gives their sampling noise.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "proto/job.pb.h"

namespace oarlock {

// A figure of all rows, and of the rows without each block. NaN where it is undefined.
struct Replicates {
  double all = 0;
  std::vector<double> without_block;

  // Of `all`, if the blocks are independent samples of one size.
  double StandardError() const;
};

struct JackknifedMetric {
  std::string name;  // As in NamedFigures.
  bool is_loss = true;
  Replicates value;
};

// The loss of each label that a model predicts, and then its AUC or accuracy, if it has one. They
// are defined as in Evaluation. It keeps each prediction of a binary label. Not thread-safe.
class JackknifedMetrics {
 public:
  // `data` must outlive it.
  JackknifedMetrics(const pb::DataConfig* data, int blocks) : data_(data), blocks_(blocks) {}

  void AddRow(int block, std::span<const float> predictions, std::span<const float> labels,
              float weight);
  // By label.
  std::vector<std::vector<JackknifedMetric>> Results();

 private:
  struct Ranked {
    float prediction;
    float weight;
    int16_t block;
    bool is_positive;
  };
  struct Label {
    // By block. The last two are weighted.
    std::vector<double> weights;
    std::vector<double> losses;
    std::vector<double> hits;
    std::vector<Ranked> ranked;
    bool has_raw_scores = false;
  };

  Replicates Auc(std::vector<Ranked>& ranked) const;

  const pb::DataConfig* data_;
  int blocks_;
  std::vector<Label> labels_;
};

}  // namespace oarlock
