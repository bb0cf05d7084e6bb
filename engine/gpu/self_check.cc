// Loss and gradients that agree with the CPU's are proof enough. But they can also differ when
// nothing is wrong: rounding flips a ReLU that is near zero, and that changes a whole row's
// gradient. So if they differ, the GPUs run the program again under an OpAudit, which rounding does
// not mislead. If every op passes, the replica must still have given what those ops give.
#include "engine/gpu/self_check.h"

#include "base/log.h"
#include "base/simd.h"
#include "engine/gpu/gpu_dense.h"
#include "engine/gpu/gpu_runners.h"
#include "engine/gpu/op_audit.h"
#include "engine/step/feeder.h"
#include "framework/executor.h"

namespace oarlock {
namespace {

// One tile of the CPU's, so that an op's statistics are of the same rows on both.
constexpr size_t kMostRows = Tiling::kCpuRows;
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

StatusOr<Results> Compute(const ModelPlan& plan, GradientSummer& summer, const StepInput& input,
                          Range rows) {
  OARLOCK_TRY(summer.Sum(input, rows, nullptr).status());
  OARLOCK_ASSIGN(const std::span<float> sums, summer.OwnDenseSums());
  Results results = {{sums[plan.dense_floats() + StepTotals::kLossSum]}};
  for (size_t i = 0; i < plan.placement.dense.size(); ++i)
    results.emplace_back(&sums[plan.dense_offsets[i]], &sums[plan.dense_offsets[i + 1]]);
  for (size_t t = 0; t < input.tables.size(); ++t)
    results.emplace_back(summer.row_gradients(t).begin(), summer.row_gradients(t).end());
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

class CheckedSummer final : public GradientSummer {
 public:
  // It takes over the replica's summer.
  CheckedSummer(const OpRegistry* registry, const ModelPlan* plan, std::vector<Gpu*> gpus,
                Precision precision, Replica* replica)
      : registry_(registry),
        plan_(plan),
        gpus_(std::move(gpus)),
        precision_(precision),
        replica_(replica),
        inner_(std::move(replica->summer)) {}

  StatusOr<bool> Sum(const StepInput& input, Range rows, Collective* collective) override {
    OARLOCK_TRY(checked_ || rows.size() == 0 ? OkStatus()
                                             : CheckGradients(input, Sample(input.batch, rows)));
    return inner_->Sum(input, rows, collective);
  }
  std::span<float> row_gradients(size_t table) override { return inner_->row_gradients(table); }
  StatusOr<std::span<float>> OwnDenseSums() override { return inner_->OwnDenseSums(); }
  StatusOr<StepTotals> AllReduce(Collective& collective, bool pause) override {
    return inner_->AllReduce(collective, pause);
  }
  std::span<const Summand> reduced() const override { return inner_->reduced(); }

 private:
  std::span<float> pulled(size_t table) const { return replica_->runners->rows(table); }

  // The first of `rows`, no more than go through the program together.
  Range Sample(const PackedBatch& batch, Range rows) const {
    size_t end = std::min(rows.end, rows.begin + kMostRows);
    if (replica_->runners->by_lane())
      end = std::min(end, *std::ranges::upper_bound(batch.lane_ends, rows.begin));
    return {rows.begin, end};
  }

  Status CheckGradients(const StepInput& input, Range range) {
    OARLOCK_ASSIGN(const DenseState* dense, replica_->dense->Read());
    OARLOCK_ASSIGN(const Results expected, ComputeOnCpu(*dense, input, range));
    // Then the step is refused anyway, and a later one is checked.
    const auto is_finite = [](const auto& each) {
      return simd::AllFinite(each.data(), each.size());
    };
    if (!std::ranges::all_of(expected, is_finite)) return OkStatus();
    OARLOCK_ASSIGN(const Results got, Compute(*plan_, *inner_, input, range));
    // An optimizer scales even a tiny gradient up to a full step, so each must be near on its own.
    const bool is_near = WidestGap(got, expected, 0).share <= Tolerance(precision_);
    OARLOCK_TRY(is_near ? OkStatus() : FindFault(*dense, input, range, got, expected));
    LogInfo("self-check passed: on ", Count(static_cast<int64_t>(range.size()), "row"), ", ",
            is_near ? "the loss and gradients match the CPU's" : "each op matches the CPU's");
    checked_ = true;
    return OkStatus();
  }

  StatusOr<Results> ComputeOnCpu(const DenseState& dense, const StepInput& input, Range range) {
    ThreadPool this_thread(1);
    OARLOCK_ASSIGN(const auto cpu, MakeCpuReplica(registry_, plan_, dense, &this_thread));
    OARLOCK_TRY(cpu->runners->Prepare(input));
    for (size_t t = 0; t < input.tables.size(); ++t)
      std::ranges::copy(pulled(t), cpu->runners->rows(t).begin());
    return Compute(*plan_, *cpu->summer, input, range);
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
      OARLOCK_TRY(send(Tensor::View(pulled(t).data(), shape), scope[placement.tables[t].name]));
    }
    OARLOCK_ASSIGN(const auto executor,
                   Executor::Compile(*registry_, plan_->train.program, &scope, &gpu));
    HostFeeder feeder;
    for (size_t i = 0; i < plan_->train.feeds.size(); ++i) {
      OARLOCK_TRY(send(feeder.View(plan_->train.feeds[i], input.batch, range), executor->feed(i)));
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

  const OpRegistry* registry_;
  const ModelPlan* plan_;
  std::vector<Gpu*> gpus_;
  Precision precision_;
  const Replica* replica_;
  std::unique_ptr<GradientSummer> inner_;
  bool checked_ = false;
};

class CheckedDenseParameters final : public DenseParameters {
 public:
  CheckedDenseParameters(std::unique_ptr<DenseParameters> inner, std::vector<Gpu*> gpus)
      : inner_(std::move(inner)), gpus_(std::move(gpus)) {}

  Status Apply(const Update& update, std::span<const Summand> sums) override {
    OARLOCK_TRY(checked_ ? OkStatus() : CheckUpdate(update, sums));
    checked_ = true;
    return inner_->Apply(update, sums);
  }
  Status SetWeights(std::span<const float> weights) override { return inner_->SetWeights(weights); }
  StatusOr<const DenseState*> Read() override { return inner_->Read(); }

 private:
  Status CheckUpdate(const Update& update, std::span<const Summand> reduced) {
    OARLOCK_ASSIGN(const DenseState* dense, Read());
    OARLOCK_ASSIGN(const std::span<const float> sums, ReadOnHost(reduced));
    DenseState expected = *dense;
    const FlushDenormals as_on_a_gpu;
    for (const DenseState::Matrix& matrix : expected.matrices)
      expected.Apply(update, matrix, matrix.all_rows(), &sums[matrix.weights_offset]);
    for (Gpu* gpu : gpus_) {
      DenseState got = *dense;
      GpuDense copy(gpu, &got);
      OARLOCK_TRY(copy.Upload());
      OARLOCK_TRY(copy.ApplyFromHost(update, sums.data()));
      OARLOCK_TRY(copy.Download());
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

  std::unique_ptr<DenseParameters> inner_;
  std::vector<Gpu*> gpus_;
  bool checked_ = false;
};

}  // namespace

void AddSelfCheck(const OpRegistry* registry, const ModelPlan* plan, const std::vector<Gpu*>& gpus,
                  Precision precision, Replica& replica) {
  replica.summer = std::make_unique<CheckedSummer>(registry, plan, gpus, precision, &replica);
  replica.dense = std::make_unique<CheckedDenseParameters>(std::move(replica.dense), gpus);
}

}  // namespace oarlock
