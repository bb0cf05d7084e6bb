// Loss and gradients that agree with the CPU's settle the matter. But they can also differ when
// nothing is wrong: rounding flips a ReLU that is near zero, and that changes a whole row's
// gradient. So if they differ, the GPUs run the program again under an OpAudit, which rounding does
// not mislead. If every op passes, the replica must still have given what those ops give.
#include "engine/gpu/self_check.h"

#include "base/log.h"
#include "base/simd.h"
#include "engine/gpu/gpu_dense.h"
#include "engine/gpu/gpu_replica.h"
#include "engine/gpu/op_audit.h"
#include "engine/step/feeder.h"
#include "engine/step/forwarding_replica.h"
#include "framework/executor.h"

namespace oarlock {
namespace {

// One tile of the CPU's, so that batch norm sees the same rows on both.
constexpr size_t kMostRows = 1024;
// Ops that the audit cannot repeat are blamed for a gap this wide. In tf32 and bf16, rounding alone
// can make one on a few rows.
constexpr double kGrossGap = 0.5;
constexpr size_t kLeastRowsForGrossGap = 256;
// A gradient whose terms cancel is all rounding. So a gap that can end the job is measured against
// at least this share of the largest gradient.
constexpr double kLeastShareOfLargest = 0.01;

Status Failed(const std::string& finding) {
  return Error(StatusCode::kInternal,
               "the GPU failed its self-check, so no step was trained on it: ", finding,
               ". Run with --device cpu, and report this with the card's name");
}

// In the order of the training program's fetches: the summed loss, and then each gradient.
using Results = std::vector<std::vector<float>>;

StatusOr<Results> Compute(const ModelPlan& plan, Replica& replica, const StepInput& input,
                          Range rows) {
  Results results;
  CallbackCollective take([&](std::span<float> sums) {
    results = {{sums[plan.dense_floats() + StepTotals::kLossSum]}};
    for (size_t i = 0; i < plan.placement.dense.size(); ++i)
      results.emplace_back(&sums[plan.dense_offsets[i]], &sums[plan.dense_offsets[i + 1]]);
    return OkStatus();
  });
  OARLOCK_TRY(replica.Backward(input, rows, &take).status());
  OARLOCK_TRY(replica.Reduce(take, false).status());
  for (size_t t = 0; t < input.tables.size(); ++t)
    results.emplace_back(replica.row_gradients(t).begin(), replica.row_gradients(t).end());
  return results;
}

std::string NameOfResult(const Placement& placement, size_t index) {
  if (index == 0) return "the loss";
  const size_t dense = placement.dense.size();
  return "the gradient of " + Quote(index <= dense ? placement.dense[index - 1].name
                                                   : placement.tables[index - 1 - dense].name);
}

struct Gap {
  double share = 0;  // Of the result's size.
  size_t result = 0;
};

Gap WidestGap(const Results& got, const Results& expected, double least_share_of_largest) {
  double largest = 0;
  for (size_t i = 1; i < expected.size(); ++i) largest = std::max(largest, Norm(expected[i]));
  Gap widest;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double distance = Distance(got[i], expected[i]);
    const double size = std::max(Norm(expected[i]), i > 0 ? least_share_of_largest * largest : 0);
    if (distance > widest.share * size) widest = {distance / size, i};
  }
  return widest;
}

class CheckedReplica final : public ForwardingReplica {
 public:
  CheckedReplica(const OpRegistry* registry, const ModelPlan* plan, std::unique_ptr<Replica> inner,
                 std::vector<Gpu*> gpus, Precision precision)
      : ForwardingReplica(std::move(inner)),
        registry_(registry),
        plan_(plan),
        gpus_(std::move(gpus)),
        precision_(precision) {}

  StatusOr<bool> Backward(const StepInput& input, Range range, Collective* collective) override {
    if (!gradients_checked_ && range.size() > 0) {
      OARLOCK_TRY(
          CheckGradients(input, {range.begin, std::min(range.end, range.begin + kMostRows)}));
    }
    return inner().Backward(input, range, collective);
  }

  Status Apply(const Update& update) override {
    OARLOCK_TRY(update_checked_ ? OkStatus() : CheckUpdate(update));
    update_checked_ = true;
    return inner().Apply(update);
  }

 private:
  Status CheckGradients(const StepInput& input, Range range) {
    OARLOCK_ASSIGN(const DenseState* dense, Dense());
    OARLOCK_ASSIGN(const Results expected, ComputeOnCpu(*dense, input, range));
    // Then the step is refused anyway, and a later one is checked.
    const auto is_finite = [](const auto& each) {
      return simd::AllFinite(each.data(), each.size());
    };
    if (!std::ranges::all_of(expected, is_finite)) return OkStatus();
    OARLOCK_ASSIGN(const Results got, Compute(*plan_, inner(), input, range));
    // An optimizer scales even a tiny gradient up to a full step, so each must be near on its own.
    const bool is_near = WidestGap(got, expected, 0).share <= Tolerance(precision_);
    OARLOCK_TRY(is_near ? OkStatus() : FindFault(*dense, input, range, got, expected));
    LogInfo("self-check passed: on ", Count(static_cast<int64_t>(range.size()), "row"), ", ",
            is_near ? "the loss and gradients match the CPU's" : "each op matches the CPU's");
    gradients_checked_ = true;
    return OkStatus();
  }

  StatusOr<Results> ComputeOnCpu(const DenseState& dense, const StepInput& input, Range range) {
    ThreadPool this_thread(1);
    OARLOCK_ASSIGN(const auto cpu, MakeCpuReplica(registry_, plan_, dense, &this_thread));
    OARLOCK_TRY(cpu->Prepare(input));
    for (size_t t = 0; t < input.tables.size(); ++t)
      std::ranges::copy(rows(t), cpu->rows(t).begin());
    return Compute(*plan_, *cpu, input, range);
  }

  // OK if rounding explains the gap between `got` and `expected`.
  Status FindFault(const DenseState& dense, const StepInput& input, Range range, const Results& got,
                   const Results& expected) {
    const Gap gap = WidestGap(got, expected, 0);
    const std::string symptom = Cat(NameOfResult(plan_->placement, gap.result),
                                    " differs from the CPU's by ", Percent(gap.share));
    OpAudit audit(precision_);
    Results audited;
    for (const std::vector<float>& result : got) audited.emplace_back(result.size());
    for (size_t i = 0; i < gpus_.size(); ++i) {
      const Range share = ShareOfGpu(*plan_, range, gpus_.size(), i);
      const Status status = share.size() > 0
                                ? AddAudited(*gpus_[i], audit, dense, input, share, audited)
                                : OkStatus();
      if (!audit.finding().empty())
        return Failed(Cat(symptom, ", and the first op that differs is ", audit.finding()));
      OARLOCK_TRY(status);
    }
    if (WidestGap(got, audited, kLeastShareOfLargest).share > Tolerance(Precision::kFp32)) {
      return Failed(Cat(symptom, ". No op differs, so the fault is in the step's copies or sums"));
    }
    if (audit.skipped_op().empty() ||
        (precision_ != Precision::kFp32 && range.size() < kLeastRowsForGrossGap) ||
        WidestGap(got, expected, kLeastShareOfLargest).share < kGrossGap) {
      return OkStatus();
    }
    return Failed(
        Cat(symptom, ". The first op that cannot be checked alone is ", audit.skipped_op()));
  }

  // Runs the program with plain copies and none of the replica's code, and adds up its results
  // here.
  Status AddAudited(Gpu& gpu, OpAudit& audit, const DenseState& dense, const StepInput& input,
                    Range range, Results& sums) {
    CpuDevice cpu;
    Arena given(&gpu);
    Arena scratch(&gpu);
    const auto send = [&](const Tensor& view, Tensor& to) -> Status {
      OARLOCK_ASSIGN(const HostTensor copy, HostTensor::Receive(cpu, view));
      OARLOCK_ASSIGN(to, copy.Send(gpu, given));
      return OkStatus();
    };
    const Placement& placement = plan_->placement;
    Scope scope;
    for (size_t i = 0; i < placement.dense.size(); ++i) {
      OARLOCK_TRY(
          send(Tensor::View(&dense.weights[plan_->dense_offsets[i]], placement.dense[i].shape),
               scope[placement.dense[i].name]));
    }
    for (size_t t = 0; t < placement.tables.size(); ++t) {
      const Shape shape = {std::ssize(input.tables[t].keys), placement.tables[t].width};
      OARLOCK_TRY(send(Tensor::View(rows(t).data(), shape), scope[placement.tables[t].name]));
    }
    OARLOCK_ASSIGN(const auto executor,
                   Executor::Compile(*registry_, plan_->train.program, &scope, &gpu));
    Feeder feeder;
    for (size_t i = 0; i < plan_->train.feeds.size(); ++i) {
      OARLOCK_TRY(send(feeder.Feed(plan_->train.feeds[i], input.batch, range), executor->feed(i)));
    }
    executor->Watch([&](const OpContext& op) { return audit.Check(op); });
    OARLOCK_TRY(executor->Run(scratch));
    for (size_t i = 0; i < sums.size(); ++i) {
      OARLOCK_ASSIGN(const HostTensor result, HostTensor::Receive(gpu, executor->fetch(i)));
      const std::vector<float> values = NumbersOf(result);
      const float factor = i == 0 ? static_cast<float>(range.size()) : 1;  // The loss is a mean.
      for (size_t j = 0; j < sums[i].size(); ++j) sums[i][j] += factor * values[j];
    }
    return OkStatus();
  }

  Status CheckUpdate(const Update& update) {
    OARLOCK_ASSIGN(const DenseState* dense, Dense());
    OARLOCK_ASSIGN(const std::span<const float> sums, DenseSums());
    DenseState expected = *dense;
    const FlushDenormals as_on_a_gpu;
    for (const DenseState::Matrix& matrix : expected.matrices) {
      matrix.Own(update).ApplyToMatrix(matrix.rows, matrix.width, &sums[matrix.weights_offset],
                                       &expected.weights[matrix.weights_offset],
                                       expected.state.data() + matrix.state_offset);
    }
    for (Gpu* gpu : gpus_) {
      OARLOCK_ASSIGN(const DenseState got, Updated(*gpu, *dense, update, sums));
      for (const auto array : {&DenseState::weights, &DenseState::state}) {
        // A small change is rounded to the weights' last bits.
        constexpr double kLastBits = 0x1p-22;
        const double change = Distance(expected.*array, dense->*array);
        const double distance = Distance(got.*array, expected.*array);
        if (distance <= Tolerance(Precision::kFp32) * change + kLastBits * Norm(expected.*array))
          continue;
        return Failed(Cat("the dense optimizer's update differs from the CPU's by ",
                          Percent(distance / change)));
      }
    }
    return OkStatus();
  }

  static StatusOr<DenseState> Updated(Gpu& gpu, DenseState dense, const Update& update,
                                      std::span<const float> sums) {
    Arena memory(&gpu);
    OARLOCK_ASSIGN(float* gradients, memory.Take<float>(sums.size()));
    OARLOCK_TRY(gpu.Upload(gradients, sums.data(), sums.size_bytes()));
    GpuDense copy(&gpu, &dense);
    OARLOCK_TRY(copy.Upload());
    OARLOCK_TRY(copy.Apply(update, gradients));
    OARLOCK_TRY(copy.Download());
    return dense;
  }

  const OpRegistry* registry_;
  const ModelPlan* plan_;
  std::vector<Gpu*> gpus_;
  Precision precision_;
  bool gradients_checked_ = false;
  bool update_checked_ = false;
};

}  // namespace

std::unique_ptr<Replica> WithSelfCheck(const OpRegistry* registry, const ModelPlan* plan,
                                       std::unique_ptr<Replica> inner, std::vector<Gpu*> gpus,
                                       Precision precision) {
  return std::make_unique<CheckedReplica>(registry, plan, std::move(inner), std::move(gpus),
                                          precision);
}

}  // namespace oarlock
