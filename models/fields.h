#pragma once

#include <string>

#include "models/layers.h"

namespace oarlock {

// A job's sparse features, looked up and pooled, for a built-in model. A key's row is a vector, and
// then a first-order weight for each label. The data must have a sparse feature.
class Fields {
 public:
  // With a `dim` of 0, there are no vectors.
  Fields(Layers& layers, const pb::DataConfig& data, int dim);

  // [rows, features * dim].
  const std::string& vectors() const { return vectors_; }
  // These append their ops, so each may be called once.
  std::string Pairwise();    // [rows, 1].
  std::string FirstOrder();  // [rows, labels].

 private:
  // Those that need no ops of their own are joined first, as the passes fuse that.
  struct Pieces {
    Names vectors;
    Names weights;
  };

  void Add(const pb::SparseColumn& feature);
  std::string OwnPairs(const std::string& rows, const std::string& vector, int dim);
  std::string Join(const Names& usual, Names others, const std::string& out);

  Layers& layers_;
  const pb::DataConfig& data_;
  int dim_;
  int labels_;
  Pieces usual_;
  Pieces others_;
  Names own_pairs_;
  std::string weights_;
  std::string vectors_;
};

}  // namespace oarlock
