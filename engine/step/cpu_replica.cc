// A step's rows are cut into one share for each thread. A share goes through the program a tile of
// rows at a time, which bounds the memory of its values, and sums its own gradients. The shares are
// then summed in order, so it does not matter which thread took which.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>

#include "base/simd.h"
#include "engine/step/feeder.h"
#include "engine/step/lane_tree.h"
#include "engine/step/replica.h"
#include "engine/step/step_sums.h"
#include "framework/executor.h"

namespace oarlock {
namespace {

constexpr size_t kLeastShareRows = 32;

// Every tile reads all dense weights and writes their gradients, and only within a tile do repeated
// keys save work. Larger tiles fall out of the cache.
constexpr size_t kTileRows = 1024;

class CpuReplica final : public Replica {
 public:
  CpuReplica(const ModelPlan* plan, DenseState dense, ThreadPool* pool, bool exact)
      : plan_(plan),
        pool_(pool),
        exact_(exact || plan->placement.measures_batches()),
        // A default device has a third of the memory, and each thread has arenas of its own.
        device_(CpuDevice().capacity() * 3 / std::max(pool->threads(), 3)),
        dense_(std::move(dense)),
        shares_(pool->threads()) {
    for (size_t i = 0; i < dense_.matrices.size(); ++i) {
      const DenseState::Matrix& matrix = dense_.matrices[i];
      scope_[matrix.name] =
          Tensor::View(&dense_.weights[matrix.weights_offset], plan->placement.dense[i].shape);
      const size_t parts =
          std::min<size_t>(matrix.rows * matrix.width / kFloatsPerTask + 1, matrix.rows);
      for (size_t part = 0; part < parts; ++part)
        bands_.push_back({&matrix, Range::Part(matrix.rows, parts, part)});
    }
    for (const TablePlacement& table : plan->placement.tables)
      tables_.push_back(&scope_[table.name]);
  }

  Status Compile(const OpRegistry& registry) {
    for (int i = 0; i < pool_->threads(); ++i) {
      Core& core = cores_.emplace_back(Core{Arena(&device_)});
      OARLOCK_ASSIGN(core.train,
                     Executor::Compile(registry, plan_->train.program, &scope_, &device_));
      OARLOCK_ASSIGN(core.predict,
                     Executor::Compile(registry, plan_->predict.program, &scope_, &device_));
    }
    return OkStatus();
  }

  Status Prepare(const StepInput& input) override {
    const std::vector<TablePlacement>& tables = plan_->placement.tables;
    FindTableOffsets(*plan_, input, table_offsets_);
    layout_.Reset(*plan_, ReducedFloats(*plan_), table_offsets_);
    if (rows_.size() < table_offsets_.back()) rows_.resize(table_offsets_.back());
    for (size_t t = 0; t < tables.size(); ++t) {
      *tables_[t] =
          Tensor::View(rows(t).data(), {std::ssize(input.tables[t].keys), tables[t].width});
    }
    return OkStatus();
  }

  std::span<float> rows(size_t t) override {
    return std::span(rows_).subspan(table_offsets_[t], table_offsets_[t + 1] - table_offsets_[t]);
  }
  std::span<float> row_gradients(size_t t) override {
    return total().values(layout_.table(t).floats);
  }

  Status Predict(const StepInput& input, Range range, std::span<float> predictions) override {
    const auto predict = [&](Core& core, Share&, Range rows) {
      return RunTiles(
          plan_->predict, *core.predict, core, input.batch, rows, [&](Range tile) -> Status {
            const Tensor& out = core.predict->fetch(0);
            OARLOCK_TRY(CheckPredictions(*plan_, out, tile.size()));
            std::copy_n(out.floats(), out.size(), &predictions[tile.begin * plan_->outputs]);
            return OkStatus();
          });
    };
    if (!exact_) return RunShares(range, predict);
    // A matrix product rounds by its shape, so each lane goes through alone.
    pool_->Run(static_cast<int>(input.batch.lane_ends.size()), [&](int lane, int thread) {
      const Range rows = PartInLane(input.batch, lane, range);
      shares_[thread].status.Update(predict(cores_[thread], shares_[thread], rows));
    });
    Status status;
    for (Share& share : shares_) status.Update(std::exchange(share.status, {}));
    return status;
  }

  StatusOr<bool> Backward(const StepInput& input, Range range, Collective* collective) override {
    total().Fit(&layout_);
    layout_.ForEachPiece(*pool_, [&](const SumLayout::Piece& piece) { total().Clear(piece); });
    const bool by_lane = exact_ && collective != nullptr;
    const StatusOr<SumOrder> order =
        by_lane ? SumBranches(input.batch, range) : SumShares(input.batch, range);
    if (!order.ok()) {
      for (Share& share : shares_) share = {};
      return order.status();
    }
    std::atomic<bool> finite = true;
    layout_.ForEachPiece(*pool_, [&](const SumLayout::Piece& piece) {
      for (const auto& [to, from] : *order) shares_[to].sums[0].Take(shares_[from].sums[0], piece);
      const std::span<float> sums = total().values(layout_.FloatsOf(piece));
      // The sign of a zero would tell how the lanes were grouped, or which keys share a granule.
      simd::CopyPlusZero(sums.data(), sums.data(), sums.size());
      if (!simd::AllFinite(sums.data(), sums.size())) finite = false;
    });
    return finite.load();
  }

  StatusOr<StepTotals> Reduce(Collective& collective, bool pause) override {
    const std::span sums = total().values({0, ReducedFloats(*plan_)});
    const float* totals = &sums[plan_->dense_floats()];
    sums[plan_->dense_floats() + StepTotals::kPause] = pause ? 1 : 0;
    OARLOCK_TRY(collective.AllReduce(sums));
    return StepTotals::Read(totals, simd::AllFinite(sums.data(), sums.size()));
  }

  StatusOr<std::span<const float>> DenseSums() override {
    return total().values({0, plan_->dense_floats()});
  }

  Status Apply(const Update& update) override {
    const std::span<const float> sums = total().values({0, plan_->dense_floats()});
    pool_->Run(static_cast<int>(bands_.size()), [&](int task, int) {
      const auto [matrix, rows] = bands_[task];
      const size_t first = matrix->weights_offset + rows.begin * matrix->width;
      matrix->Own(update).ApplyToMatrix(
          static_cast<int64_t>(rows.size()), matrix->width, &sums[first], &dense_.weights[first],
          dense_.state.data() + matrix->state_offset + rows.begin * matrix->state_width);
    });
    return OkStatus();
  }

  StatusOr<const DenseState*> Dense() override { return &dense_; }

  Status SetWeights(std::span<const float> weights) override {
    std::ranges::copy(weights, dense_.weights.begin());
    return OkStatus();
  }

 private:
  // What one thread works with.
  struct Core {
    Arena scratch;
    Feeder feeder;
    std::unique_ptr<Executor> train;
    std::unique_ptr<Executor> predict;
  };

  struct Share {
    // The first has the share's sums, and the others are the stack of SumBranch. Between steps, all
    // are empty but the total.
    std::vector<StepSums> sums = std::vector<StepSums>(1);
    Status status;
  };

  // One task's part of the dense update.
  struct Band {
    const DenseState::Matrix* matrix;
    Range rows;
  };

  // Dense gradients, the step's totals, and the gradients of the pulled rows.
  StepSums& total() { return shares_[0].sums[0]; }

  size_t ShareCount(Range rows) const {
    return std::clamp<size_t>(rows.size() / kLeastShareRows, 1, shares_.size());
  }

  Status RunShares(Range rows, absl::FunctionRef<Status(Core&, Share&, Range)> run) {
    const size_t count = ShareCount(rows);
    pool_->Run(static_cast<int>(count), [&](int index, int thread) {
      const Range part = Range::Part(rows.size(), count, index);
      shares_[index].status =
          run(cores_[thread], shares_[index], {rows.begin + part.begin, rows.begin + part.end});
    });
    for (size_t i = 0; i < count; ++i) {
      OARLOCK_TRY(shares_[i].status);
    }
    return OkStatus();
  }

  Status RunTiles(const PlannedProgram& planned, Executor& executor, Core& core,
                  const PackedBatch& batch, Range rows,
                  absl::FunctionRef<Status(Range)> take_results) const {
    size_t tiles = (rows.size() + kTileRows - 1) / kTileRows;
    // Batch norm's statistics are those of the whole lane.
    if (plan_->placement.measures_batches()) tiles = std::min<size_t>(tiles, 1);
    for (size_t index = 0; index < tiles; ++index) {
      const Range part = Range::Part(rows.size(), tiles, index);
      const Range tile = {rows.begin + part.begin, rows.begin + part.end};
      for (size_t i = 0; i < planned.feeds.size(); ++i)
        executor.feed(i) = core.feeder.Feed(planned.feeds[i], batch, tile);
      OARLOCK_TRY(executor.Run(core.scratch));
      OARLOCK_TRY(take_results(tile));
    }
    return OkStatus();
  }

  // These two return the order in which the shares' sums must be added.
  StatusOr<SumOrder> SumShares(const PackedBatch& batch, Range range) {
    OARLOCK_TRY(RunShares(range, [&](Core& core, Share& share, Range rows) {
      return AddGradients(core, batch, rows, share.sums[0]);
    }));
    return RankOrder(static_cast<int>(ShareCount(range)));
  }

  // Each thread takes a branch of the batch's lanes.
  StatusOr<SumOrder> SumBranches(const PackedBatch& batch, Range range) {
    const std::vector<int> branches =
        Branches(static_cast<int>(batch.lane_ends.size()), pool_->threads());
    pool_->Run(static_cast<int>(branches.size()), [&](int index, int thread) {
      const int first = std::reduce(branches.begin(), branches.begin() + index);
      Share& share = shares_[index];
      share.sums.resize(StackDepth(branches[index]));
      share.status =
          SumBranch<StepSums>(first, branches[index], share.sums, [&](int lane, StepSums& sums) {
            return AddGradients(cores_[thread], batch, PartInLane(batch, lane, range), sums);
          });
    });
    for (size_t i = 0; i < branches.size(); ++i) {
      OARLOCK_TRY(shares_[i].status);
    }
    return TreeOrder(branches);
  }

  Status AddGradients(Core& core, const PackedBatch& batch, Range rows, StepSums& sums) const {
    sums.Fit(&layout_);
    return RunTiles(plan_->train, *core.train, core, batch, rows, [&](Range tile) {
      for (size_t t = 0; t < tables_.size(); ++t)
        sums.AddRows(t, core.train->fetch(plan_->TableFetch(t)));
      AddDense(*core.train, tile.size(), sums.MarkDense());
      return OkStatus();
    });
  }

  void AddDense(const Executor& executor, size_t rows, float* sums) const {
    for (size_t i = 0; i < dense_.matrices.size(); ++i) {
      const Tensor& gradient = executor.fetch(ModelPlan::DenseFetch(i));
      simd::Accumulate(sums + plan_->dense_offsets[i], gradient.floats(), gradient.size());
    }
    float* totals = sums + plan_->dense_floats();
    totals[StepTotals::kRows] += static_cast<float>(rows);
    totals[StepTotals::kLossSum] += static_cast<float>(rows) * *executor.fetch(0).floats();
  }

  const ModelPlan* plan_;
  ThreadPool* pool_;
  bool exact_;
  CpuDevice device_;
  DenseState dense_;
  std::vector<Band> bands_;
  Scope scope_;
  std::vector<Tensor*> tables_;        // In scope_.
  std::vector<float> rows_;            // Of all tables.
  std::vector<size_t> table_offsets_;  // In rows_, and then its end.
  SumLayout layout_;
  std::deque<Core> cores_;
  std::vector<Share> shares_;
};

}  // namespace

StatusOr<std::unique_ptr<Replica>> MakeCpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense, ThreadPool* pool, bool exact) {
  auto replica = std::make_unique<CpuReplica>(plan, std::move(dense), pool, exact);
  OARLOCK_TRY(replica->Compile(*registry));
  return replica;
}

}  // namespace oarlock
