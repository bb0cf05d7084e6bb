#include "engine/gpu/gpu_replica.h"

#include <algorithm>
#include <deque>
#include <iterator>

#include "engine/gpu/gpu_dense.h"
#include "engine/gpu/gpu_runners.h"
#include "engine/step/host_summer.h"

namespace oarlock {
namespace {

// Each GPU has a copy, and makes the same update. The host does not wait for that update, which so
// runs during the next pull.
class GpuDenseParameters final : public DenseParameters {
 public:
  explicit GpuDenseParameters(DenseState dense) : host_(std::move(dense)) {}

  // Gives one more GPU a copy, and returns the weights there.
  StatusOr<Scope> CopyTo(Gpu* gpu, const Placement& placement) {
    GpuDense& copy = copies_.emplace_back(gpu, &host_);
    OARLOCK_TRY(copy.Upload());
    Scope scope;
    for (size_t i = 0; i < placement.dense.size(); ++i)
      scope[placement.dense[i].name] = Tensor::View(copy.weights(i), placement.dense[i].shape);
    return scope;
  }

  Status Apply(const Update& update, std::span<const Summand> sums) override {
    const bool on_host = sums[0].stream == nullptr;
    for (size_t i = 0; i < copies_.size(); ++i) {
      OARLOCK_TRY(on_host ? copies_[i].ApplyFromHost(update, sums[0].values.data())
                          : copies_[i].Apply(update, sums[i].values.data()));
    }
    return OkStatus();
  }

  Status SetWeights(std::span<const float> weights) override {
    std::ranges::copy(weights, host_.weights.begin());
    for (GpuDense& copy : copies_) {
      OARLOCK_TRY(copy.QueueWeights());
    }
    return OkStatus();
  }

  StatusOr<const DenseState*> Read() override {
    OARLOCK_TRY(copies_[0].Download());
    return &host_;
  }

 private:
  DenseState host_;  // As it was when last read.
  std::deque<GpuDense> copies_;
};

// Leaves the dense sums on the GPUs, where their all-reduce goes on while the trainer pushes.
class GpuSummer final : public GradientSummer {
 public:
  explicit GpuSummer(GpuRunners* runners) : runners_(runners) {}

  StatusOr<bool> Sum(const StepInput& input, Range rows, Collective* collective) override {
    return runners_->Backward(input, rows, collective);
  }
  std::span<float> row_gradients(size_t table) override {
    return runners_->TablePart(runners_->row_gradients(), table);
  }
  StatusOr<std::span<float>> OwnDenseSums() override { return runners_->SumDenseOnHost(); }
  StatusOr<StepTotals> AllReduce(Collective& collective, bool pause) override {
    return runners_->FinishAllReduce(collective, pause);
  }
  std::span<const Summand> reduced() const override { return runners_->summands(); }

 private:
  GpuRunners* runners_;
};

}  // namespace

std::vector<Gpu*> PointersTo(const std::vector<std::unique_ptr<Gpu>>& gpus) {
  std::vector<Gpu*> pointers(gpus.size());
  std::ranges::transform(gpus, pointers.begin(), [](const auto& gpu) { return gpu.get(); });
  return pointers;
}

StatusOr<std::unique_ptr<Replica>> MakeGpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense,
                                                  std::vector<std::unique_ptr<Gpu>> gpus,
                                                  ThreadPool* pool, bool exact,
                                                  size_t bucket_floats) {
  const std::vector<Gpu*> pointers = PointersTo(gpus);
  auto replica = std::make_unique<Replica>();
  std::ranges::move(gpus, std::back_inserter(replica->devices));
  auto parameters = std::make_unique<GpuDenseParameters>(std::move(dense));
  std::vector<Scope> weights;
  for (Gpu* gpu : pointers) {
    OARLOCK_ASSIGN(weights.emplace_back(), parameters->CopyTo(gpu, plan->placement));
  }
  auto runners = std::make_unique<GpuRunners>(plan, pointers, pool, exact);
  OARLOCK_TRY(runners->Start(*registry, std::move(weights), bucket_floats));
  if (runners->by_lane()) {
    replica->summer = std::make_unique<HostSummer>(plan, runners.get(), pool);
  } else {
    replica->summer = std::make_unique<GpuSummer>(runners.get());
  }
  replica->runners = std::move(runners);
  replica->dense = std::move(parameters);
  return replica;
}

}  // namespace oarlock
