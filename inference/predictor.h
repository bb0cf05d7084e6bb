#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/batch.h"
#include "inference/analysis.h"

namespace oarlock {

struct CoverageTally;

struct PredictorOptions {
  std::string device = "cpu";  // "cpu", "cuda" or "cuda:N".
  // Of the CUDA back end and the S3 client; by default, lib beside the program's folder.
  std::string library_folder;
  PassOptions passes;
  Weights* scope = nullptr;  // As for OpenModel. It is used only while the predictor opens.
  // For a model that a job trained: the variables to give in place of `prediction`. Each must have
  // one row for each example. The recipe and the inputs then have only the features that they
  // depend on, and Predict is refused. Small types come as fp32 or int64.
  std::vector<std::string> outputs;
};

struct TensorInfo {
  std::string name;
  DataType type = DataType::kFloat32;
  Shape shape;  // kUnknown where any size will do.
  int lod_level = 0;
};

using NamedTensors = std::map<std::string, HostTensor>;

// Raw features: one text for each column of each row, as a cell of a file would have it.
struct RawRows {
  std::span<const std::string_view> columns;  // In any order and case. Others are ignored.
  std::span<const std::string_view> cells;    // Row after row.
};

// A model that is ready to run. Thread-safe: threads share one copy of the weights, and each call
// runs on the calling thread. No call, nor the destructor, changes that thread's current GPU. It
// owns its model, and a call that fails leaves it usable.
//
// A model that a job trained has a recipe. Its one output is `prediction`, fp32 [rows, labels], and
// its inputs are those of these that it has features for, in the order of their names:
//   dense        fp32 [rows, numbers], transformed
//   sparse       int64 [rows, features]: the keys of the features with no `split`
//   sparse.NAME  int64 [keys] with LoD level 1, for each feature with a `split`
//   values.NAME  fp32 [keys, 1] with the same LoD, for each weighted feature
// Any other model's inputs and outputs are its program's feeds and fetches.
class Predictor {
 public:
  static StatusOr<std::unique_ptr<Predictor>> Open(const ModelSource& source,
                                                   const PredictorOptions& options = {});
  ~Predictor();

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  // Null for a model that no job trained.
  const pb::Export* origin() const;
  // The program that runs, and what the passes did to it.
  const pb::ProgramDesc& program() const;
  const std::vector<PassReport>& passes() const;

  // Takes exactly inputs(), and gives outputs().
  StatusOr<std::vector<HostTensor>> Run(const NamedTensors& inputs) const;

  // The rest need a recipe. An unseen key reads as zeros. A bad row is an error that names it.
  // Predictions come row after row, one for each of labels(): the job's labels, or the classes of
  // its multiclass label.

  const std::vector<std::string>& labels() const;

  StatusOr<std::vector<float>> Predict(const RawRows& rows) const;
  // The inputs of Run for those rows.
  StatusOr<NamedTensors> Encode(const RawRows& rows) const;
  // For a RowParser.
  const SideTables& side_tables() const;
  // For a batch that a RowParser filled. It may change the batch's keys.
  Status Predict(Batch& batch, std::vector<float>& predictions) const;
  // The same, but it gives outputs(). With `coverage`, it adds to that how much of the batch the
  // model knows; the batch must then have counted its missing dense features.
  StatusOr<std::vector<HostTensor>> RunBatch(Batch& batch, CoverageTally* coverage = nullptr) const;

 private:
  struct State;
  explicit Predictor(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace oarlock
