#include "engine/step/host_summer.h"

#include <atomic>
#include <bit>
#include <numeric>

#include "base/simd.h"

namespace oarlock {

StatusOr<bool> HostSummer::Sum(const StepInput& input, Range rows, Collective* /*collective*/) {
  layout_.Reset(*plan_, DenseSumFloats(*plan_), runners_->table_offsets());
  if (stacks_.empty()) stacks_.assign(runners_->workers(), Stack(1));
  total().Fit(&layout_);
  const StatusOr<SumOrder> order =
      runners_->by_lane() ? SumBranches(input, rows) : SumShares(input, rows);
  if (!order.ok()) {
    stacks_.clear();
    return order.status();
  }
  std::atomic<bool> finite = true;
  layout_.ForEachPiece(*pool_, [&](const SumLayout::Piece& piece) {
    for (const auto& [to, from] : *order) stacks_[to][0].Take(stacks_[from][0], piece);
    const std::span<float> sums = total().Settle(piece);
    // The sign of a zero would tell how the lanes were grouped, or which keys share a granule.
    simd::CopyPlusZero(sums.data(), sums.data(), sums.size());
    if (!simd::AllFinite(sums.data(), sums.size())) finite = false;
  });
  dense_.values = total().values({0, DenseSumFloats(*plan_)});
  return finite.load();
}

StatusOr<SumOrder> HostSummer::SumShares(const StepInput& input, Range rows) {
  const int shares = runners_->ShareCount(rows);
  OARLOCK_TRY(runners_->RunTasks(shares, [&](int task, int worker) {
    StepSums& sums = stacks_[task][0];
    sums.Fit(&layout_);
    return runners_->ComputeGradients(worker, input, runners_->Share(rows, task), sums);
  }));
  return RankOrder(shares);
}

StatusOr<SumOrder> HostSummer::SumBranches(const StepInput& input, Range rows) {
  const std::vector<int> branches =
      Branches(static_cast<int>(input.batch.lane_ends.size()), runners_->workers());
  OARLOCK_TRY(runners_->RunTasks(static_cast<int>(branches.size()), [&](int task, int worker) {
    const int first = std::reduce(branches.begin(), branches.begin() + task);
    stacks_[task].resize(std::bit_width(static_cast<unsigned>(branches[task])));
    return SumBranch(worker, input, rows, first, branches[task], stacks_[task]);
  }));
  return TreeOrder(branches);
}

Status HostSummer::SumBranch(int worker, const StepInput& input, Range rows, int first, int lanes,
                             std::span<StepSums> stack) {
  if (lanes == 1) {
    stack[0].Fit(&layout_);
    return runners_->ComputeGradients(worker, input, PartInLane(input.batch, first, rows),
                                      stack[0]);
  }
  const int half = FirstHalf(lanes);
  OARLOCK_TRY(SumBranch(worker, input, rows, first, half, stack));
  OARLOCK_TRY(SumBranch(worker, input, rows, first + half, lanes - half, stack.subspan(1)));
  if (runners_->workers() > 1) {
    stack[0].Take(stack[1]);
  } else {
    // A single worker leaves the pool free.
    layout_.ForEachPiece(*pool_,
                         [&](const SumLayout::Piece& piece) { stack[0].Take(stack[1], piece); });
  }
  return OkStatus();
}

StatusOr<StepTotals> HostSummer::AllReduce(Collective& collective, bool pause) {
  dense_.values[plan_->dense_floats() + StepTotals::kPause] = pause ? 1 : 0;
  OARLOCK_TRY(collective.AllReduce(dense_.values));
  return StepTotals::Of(dense_.values);
}

}  // namespace oarlock
