#pragma once

#include <memory>
#include <span>
#include <string>

#include <absl/functional/function_ref.h>

#include "checkpoint/tables.h"
#include "data/layout.h"
#include "engine/replica.h"

namespace oarlock {

// Scores files with a checkpoint's model, in this process. Not thread-safe.
class Predictor {
 public:
  // Receives the next rows of a file, and a prediction for each good one.
  using Sink = absl::FunctionRef<Status(const Batch&, std::span<const float>)>;

  // From the latest checkpoint of a job, which may be running. The arguments must outlive it.
  static StatusOr<std::unique_ptr<Predictor>> Load(const OpRegistry* ops, Storage* storage,
                                                   const std::string& job_dir, ThreadPool* pool);

  const pb::DataConfig& data() const { return data_; }

  // An unseen key reads as zeros.
  Status Score(const std::string& path, const Layout& layout, Sink sink);

 private:
  Predictor(Storage* storage, ThreadPool* pool) : storage_(storage), pool_(pool) {}
  Status Restore(const OpRegistry* ops, const std::string& checkpoint_dir,
                 const pb::Manifest& manifest);

  Storage* storage_;
  ThreadPool* pool_;
  pb::DataConfig data_;
  ModelPlan plan_;
  Tables tables_;
  std::unique_ptr<Replica> replica_;
};

}  // namespace oarlock
