#include <algorithm>
#include <array>
#include <deque>

#include <absl/container/inlined_vector.h>

#include "engine/step/device_runner.h"
#include "engine/step/host_summer.h"
#include "engine/step/replica.h"

namespace oarlock {
namespace {

class CpuDenseParameters final : public DenseParameters {
 public:
  CpuDenseParameters(DenseState dense, ThreadPool* pool) : dense_(std::move(dense)), pool_(pool) {
    for (const DenseState::Matrix& matrix : dense_.matrices) {
      const size_t parts =
          std::min<size_t>(matrix.rows * matrix.width / kFloatsPerTask + 1, matrix.rows);
      for (size_t part = 0; part < parts; ++part)
        bands_.push_back({&matrix, Range::Part(matrix.rows, parts, part)});
    }
  }

  Scope Views(const Placement& placement) const {
    Scope scope;
    for (size_t i = 0; i < placement.dense.size(); ++i) {
      scope[placement.dense[i].name] = Tensor::View(
          &dense_.weights[dense_.matrices[i].weights_offset], placement.dense[i].shape);
    }
    return scope;
  }

  Status Apply(const Update& update, std::span<const Summand> sums) override {
    pool_->Run(static_cast<int>(bands_.size()), [&](int task, int) {
      const auto [matrix, rows] = bands_[task];
      dense_.Apply(update, *matrix, rows, &sums[0].values[matrix->weights_offset]);
    });
    return OkStatus();
  }

  Status SetWeights(std::span<const float> weights) override {
    std::ranges::copy(weights, dense_.weights.begin());
    return OkStatus();
  }

  StatusOr<const DenseState*> Read() override { return &dense_; }

 private:
  // One task's part of the update.
  struct Band {
    const DenseState::Matrix* matrix;
    Range rows;
  };

  DenseState dense_;
  ThreadPool* pool_;
  std::vector<Band> bands_;
};

// The floats that training computes for one row, with a guess at the length of a list.
size_t FloatsPerRow(const pb::BlockDesc& block) {
  constexpr size_t kListLength = 16;
  size_t floats = 0;
  for (const pb::VarDesc& var : block.vars()) {
    const Tensor like = Describe(var).value_or(Tensor());
    if (var.persistable() || like.kind != VarKind::kLodTensor || like.type != DataType::kFloat32 ||
        like.shape.empty() || like.shape[0] != kUnknown) {
      continue;
    }
    floats += std::max<int64_t>(Product(like.shape, 1), 0) * (like.lod.empty() ? 1 : kListLength);
  }
  return floats;
}

// Smaller tiles keep a program's values in the cache. That pays as long as those values far
// outnumber the dense weights, which every tile reads anew.
size_t TileRows(const ModelPlan& plan) {
  // An op's statistics are those of the whole lane.
  if (plan.placement.measures_batches()) return SIZE_MAX;
  constexpr size_t kLeastRows = 128;
  constexpr size_t kCachedFloats = 1 << 18;
  const size_t enough_floats = std::max(kCachedFloats, 8 * plan.dense_floats());
  const size_t row_floats = FloatsPerRow(plan.train.program.blocks(0));
  size_t rows = Tiling::kCpuRows;
  while (rows > kLeastRows && rows / 2 * row_floats >= enough_floats) rows /= 2;
  return rows;
}

// One runner for each of the pool's threads.
class CpuRunners final : public RunnerGroup {
 public:
  CpuRunners(const ModelPlan* plan, ThreadPool* pool, bool exact)
      : RunnerGroup(plan, pool, pool->threads(), exact) {}

  Status Start(const OpRegistry& registry, Device* device, const Scope& weights) {
    const Tiling tiling = {TileRows(plan())};
    for (int i = 0; i < workers(); ++i) {
      runners_.emplace_back(&plan(), device, std::make_unique<HostFeeder>(), weights, tiling);
      OARLOCK_TRY(runners_.back().CompileForTraining(registry));
    }
    return OkStatus();
  }

  Status ComputeGradients(int worker, const StepInput& input, Range rows, StepSums& sums) override {
    const FlushDenormals as_in_a_pool;
    DeviceRunner& runner = runners_[worker];
    return runner.RunTiles(DeviceRunner::kTrain, input.batch, rows, [&](Range tile) {
      AddResults(runner.executor(DeviceRunner::kTrain), static_cast<float>(tile.size()), sums);
      return OkStatus();
    });
  }

 private:
  StatusOr<float*> FitRows(size_t floats) override {
    if (pulled_.size() < floats) pulled_.resize(floats);
    return pulled_.data();
  }

  Status BeginStep(const StepInput& input) override {
    for (DeviceRunner& runner : runners_) runner.SetTables(input, pulled_.data());
    return OkStatus();
  }

  Status PredictRows(int worker, const StepInput& input, Range rows, float* predictions) override {
    const FlushDenormals as_in_a_pool;
    return runners_[worker].Predict(input.batch, rows, predictions);
  }

  void AddResults(const Executor& executor, float rows, StepSums& sums) const {
    for (size_t t = 0; t < plan().placement.tables.size(); ++t)
      sums.AddRows(t, executor.fetch(plan().TableFetch(t)));
    absl::InlinedVector<std::span<const float>, 64> parts;
    for (size_t i = 0; i < plan().placement.dense.size(); ++i) {
      const Tensor& gradient = executor.fetch(ModelPlan::DenseFetch(i));
      parts.emplace_back(gradient.floats(), gradient.size());
    }
    std::array<float, StepTotals::kFloats> totals = {};
    totals[StepTotals::kRows] = rows;
    totals[StepTotals::kLossSum] = rows * *executor.fetch(0).floats();
    parts.emplace_back(totals);
    sums.AddDense(parts);
  }

  std::vector<float> pulled_;
  std::deque<DeviceRunner> runners_;
};

}  // namespace

StatusOr<std::unique_ptr<Replica>> MakeCpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense, ThreadPool* pool, bool exact) {
  auto replica = std::make_unique<Replica>();
  // A default device has a third of the memory, and each thread has arenas of its own.
  replica->devices.push_back(
      std::make_unique<CpuDevice>(CpuDevice().capacity() * 3 / std::max(pool->threads(), 3)));
  auto parameters = std::make_unique<CpuDenseParameters>(std::move(dense), pool);
  auto runners = std::make_unique<CpuRunners>(plan, pool, exact);
  OARLOCK_TRY(
      runners->Start(*registry, replica->devices[0].get(), parameters->Views(plan->placement)));
  replica->summer = std::make_unique<HostSummer>(plan, runners.get(), pool);
  replica->runners = std::move(runners);
  replica->dense = std::move(parameters);
  return replica;
}

}  // namespace oarlock
