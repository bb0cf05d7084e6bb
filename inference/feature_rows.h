// Where a sparse feature's vectors lie in a trained model.
#pragma once

#include "framework/placement.h"
#include "proto/job.pb.h"

namespace oarlock {

struct FeatureRows {
  pb::SparseColumn feature;
  TablePlacement table;
  size_t dim = 0;  // A vector is this many of a row's first numbers.
  // The features that the table is looked up with.
  std::vector<pb::SparseColumn> neighbours;
};

// `table` may be empty, unless the program looks the feature up in several. Without
// `is_own_program`, a program that cuts first-order weights from the rows as models/fields.h does
// is taken to be a built-in model.
StatusOr<FeatureRows> FindFeatureRows(const pb::DataConfig& data, const pb::ProgramDesc& program,
                                      bool is_own_program, const std::string& feature,
                                      const std::string& table);

}  // namespace oarlock
