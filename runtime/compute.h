// What a trainer computes on.
#pragma once

#include <string>
#include <vector>

#include "engine/gpu/gpu_module.h"
#include "engine/step/replica.h"

namespace oarlock {

struct ComputeOptions {
  int threads = 0;  // 0 takes every core.
  std::string device = "auto";
  int gpus = 1;

  int ThreadCount() const { return threads > 0 ? threads : UsableCores(); }
  // Takes on what a program's place list says. A flag that says otherwise is a Mistake.
  Status Follow(const Places& places);
};

// The choice of a trainer's CPU threads or GPUs. It opens no device itself, and never changes once
// it is made, so it may be copied and used from any thread.
class Compute {
 public:
  // For trainer `index`, which others reach at `host`. A machine's trainers take its GPUs in turn.
  // A Mistake, with the reason, if `options` cannot be met. Call it before any thread starts.
  static StatusOr<Compute> Choose(const ComputeOptions& options, int index = 0,
                                  const std::string& host = "127.0.0.1");

  int threads() const { return threads_; }
  bool on_gpus() const { return module_ != nullptr; }
  int gpus() const { return static_cast<int>(ordinals_.size()); }
  // Also says why `auto` took the CPU.
  const std::string& description() const { return description_; }
  // Equal ids cannot be ranks of one NCCL group.
  const std::vector<std::string>& gpu_ids() const { return gpu_ids_; }

  void AddKernels(OpRegistry& registry) const;
  // `registry`, `plan` and `pool` must outlive the replica.
  StatusOr<std::unique_ptr<Replica>> MakeReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                 DenseState dense, const pb::TrainConfig& train,
                                                 ThreadPool* pool) const;
  StatusOr<std::unique_ptr<Collective>> Connect(const Group& group) const;

  // What may surprise the user, when this machine runs `trainers` trainers of the job.
  std::vector<std::string> Notes(const pb::TrainConfig& train, int trainers) const;

 private:
  Status TakeGpus(int count, int index);

  int threads_ = 1;
  const GpuModule* module_ = nullptr;
  int machine_gpus_ = 0;
  std::vector<int> ordinals_;
  std::vector<std::string> gpu_ids_;
  std::string host_;
  std::string description_;
};

}  // namespace oarlock
