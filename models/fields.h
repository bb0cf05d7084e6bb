#pragma once

#include <map>
#include <set>
#include <string>

#include "models/layers.h"

namespace oarlock {

// What a model takes from the sparse features.
struct FieldUses {
  bool vectors = true;
  bool first_order = false;
  bool pairwise = false;
  bool attention = false;  // Pools each history.
};

// Whether `feature` is a list that shares the rows of a feature with one value, its query.
bool IsHistory(const pb::DataConfig& data, const pb::SparseColumn& feature);

// A job's sparse features, looked up and pooled, for a built-in model. A key's row is a vector, and
// then a first-order weight for each label, as far as they are used. The data must have a sparse
// feature.
class Fields {
 public:
  Fields(Layers& layers, const pb::Job& job, FieldUses uses);

  // [rows, features * embedding_dim], after the model's dropouts.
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
  struct Looked {
    std::string rows;
    std::string pooled;
  };

  void Add(const pb::SparseColumn& feature);
  int DimOf(const pb::SparseColumn& owner) const;
  std::string Rows(const pb::SparseColumn& feature);
  // Appends its ops only once, as a history may come before its query.
  const Looked& Look(const pb::SparseColumn& feature);
  std::string OwnPairs(const std::string& rows, const std::string& vector, int dim);
  std::string Join(const Names& usual, Names others, const std::string& out);

  Layers& layers_;
  const pb::DataConfig& data_;
  const pb::ModelConfig& model_;
  FieldUses uses_;
  int dim_;                         // 0 if there are no vectors.
  int labels_;                      // 0 if there are no first-order weights.
  std::set<std::string> attended_;  // The histories and their queries.
  std::map<std::string, Looked> looked_;
  Pieces usual_;
  Pieces others_;
  Names own_pairs_;
  std::string weights_;
  std::string vectors_;
};

}  // namespace oarlock
