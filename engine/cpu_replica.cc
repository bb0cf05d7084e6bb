// Threads work on tiles: runs of rows that each go through the whole program while their values
// are in one core's cache. Each tile has its own gradients, which are then summed in tile order,
// so the result does not depend on which thread took which tile.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <deque>

#include "base/simd.h"
#include "engine/replica.h"
#include "framework/executor.h"

namespace oarlock {
namespace {

constexpr size_t kTileRows = 256;
constexpr size_t kLeastTileRows = 32;
constexpr size_t kMostTilesPerThread = 16;  // Each holds a copy of the dense gradients.
constexpr size_t kFloatsPerTask = 8192;

struct Tile {
  std::unique_ptr<Executor> executor;
  Range range;
  float row_count = 0;
  std::vector<std::vector<int64_t>> offsets;  // For each sparse feature, from the tile's first key.
  Status status;
};

// Adds the rows of `selected` whose ids lie in `range` to `sums`.
OARLOCK_CLONED void AddSelectedRows(const Tensor& selected, Range range, float* sums) {
  constexpr int64_t kGroup = 256;
  const int64_t width = selected.shape[1];
  std::array<int64_t, kGroup + 1> picked;
  for (int64_t first = 0; first < selected.shape[0]; first += kGroup) {
    const int64_t last = std::min(first + kGroup, selected.shape[0]);
    size_t count = 0;
    for (int64_t i = first; i < last; ++i) {  // With no branch, as this one cannot be predicted.
      picked[count] = i;
      count += selected.row_ids[i] - range.begin < range.size() ? 1 : 0;
    }
    for (const int64_t i : std::span(picked).first(count)) {
      simd::Add(sums + selected.row_ids[i] * width, selected.floats() + i * width, width);
    }
  }
}

class CpuReplica final : public Replica {
 public:
  CpuReplica(const OpRegistry* registry, const ModelPlan* plan, DenseState dense, ThreadPool* pool)
      : registry_(registry),
        plan_(plan),
        pool_(pool),
        dense_(std::move(dense)),
        dense_gradients_(plan->dense_floats() + StepTotals::kFloats),
        tables_(plan->placement.tables.size()) {
    for (int i = 0; i < pool->threads(); ++i) scratch_.emplace_back(&device_);
    for (size_t i = 0; i < dense_.matrices.size(); ++i) {
      const DenseState::Matrix& matrix = dense_.matrices[i];
      scope_[matrix.name] =
          Tensor::View(&dense_.weights[matrix.weights_offset], plan->placement.dense[i].shape);
      const size_t parts =
          std::min<size_t>(matrix.rows * matrix.width / kFloatsPerTask + 1, matrix.rows);
      for (size_t part = 0; part < parts; ++part) {
        bands_.push_back({i, Range::Part(matrix.rows, parts, part)});
      }
    }
    for (size_t t = 0; t < tables_.size(); ++t) {
      tables_[t].width = plan->placement.tables[t].width;
      tables_[t].tensor = &scope_[plan->placement.tables[t].name];
    }
  }

  Status Prepare(const StepInput& input) override {
    for (size_t t = 0; t < tables_.size(); ++t) {
      PulledTable& table = tables_[t];
      table.keys = input.tables[t].keys.size();
      if (table.rows.size() < table.floats()) {
        table.rows.resize(table.floats());
        table.gradients.resize(table.floats());
      }
      *table.tensor =
          Tensor::View(table.rows.data(), {static_cast<int64_t>(table.keys), table.width});
    }
    return OkStatus();
  }

  std::span<float> rows(size_t t) override { return {tables_[t].rows.data(), tables_[t].floats()}; }
  std::span<float> row_gradients(size_t t) override {
    return {tables_[t].gradients.data(), tables_[t].floats()};
  }

  Status Predict(const StepInput& input, std::vector<float>& predictions) override {
    OARLOCK_ASSIGN(const auto tiles,
                   RunTiles(plan_->predict, input.batch, {0, input.batch.rows()}, predict_tiles_));
    predictions.clear();
    for (const Tile& tile : tiles) {
      const Tensor& out = tile.executor->fetch(0);
      if (std::cmp_not_equal(out.size(), tile.range.size())) {
        return Mistake("the program must predict one number a row, not ", ToString(out.shape));
      }
      predictions.insert(predictions.end(), out.floats(), out.floats() + out.size());
    }
    return OkStatus();
  }

  StatusOr<bool> Backward(const StepInput& input, Range range) override {
    OARLOCK_ASSIGN(const auto tiles, RunTiles(plan_->train, input.batch, range, train_tiles_));
    rows_ = static_cast<float>(range.size());
    loss_sum_ = 0;
    for (const Tile& tile : tiles) loss_sum_ += *tile.executor->fetch(0).floats() * tile.row_count;

    std::atomic<bool> finite = std::isfinite(loss_sum_);
    const size_t shares = std::clamp<size_t>(tiles.size(), 1, pool_->threads());
    const size_t table_tasks = tables_.size() * shares;
    pool_->Run(static_cast<int>(table_tasks + bands_.size()), [&](size_t task, int) {
      const std::span<const float> sums = task < table_tasks
                                              ? SumRows(tiles, task / shares, shares, task % shares)
                                              : SumBand(tiles, bands_[task - table_tasks]);
      if (!simd::AllFinite(sums.data(), sums.size())) finite = false;
    });
    return finite.load();
  }

  StatusOr<StepTotals> Reduce(Collective& collective, bool pause) override {
    const std::span totals = std::span(dense_gradients_).last(StepTotals::kFloats);
    std::ranges::copy(std::array{rows_, loss_sum_, pause ? 1.0F : 0.0F}, totals.begin());
    OARLOCK_TRY(collective.AllReduce(dense_gradients_));
    return StepTotals{static_cast<int64_t>(totals[0]), totals[1], totals[2] > 0,
                      simd::AllFinite(dense_gradients_.data(), dense_gradients_.size())};
  }

  Status Apply(const Update& update) override {
    pool_->Run(static_cast<int>(bands_.size()), [&](int task, int) {
      const auto [parameter, rows] = bands_[task];
      const DenseState::Matrix& matrix = dense_.matrices[parameter];
      const size_t first = matrix.weights_offset + rows.begin * matrix.width;
      update.ApplyToMatrix(
          static_cast<int64_t>(rows.size()), matrix.width, &dense_gradients_[first],
          &dense_.weights[first],
          dense_.state.data() + matrix.state_offset + rows.begin * matrix.state_width);
    });
    return OkStatus();
  }

  StatusOr<const DenseState*> Dense() override { return &dense_; }

 private:
  struct PulledTable {
    int64_t width = 0;
    size_t keys = 0;
    Tensor* tensor = nullptr;
    std::vector<float> rows;
    std::vector<float> gradients;

    size_t floats() const { return keys * width; }
  };

  // One task's share of the dense parameters.
  struct Band {
    size_t parameter;
    Range rows;
  };

  StatusOr<std::span<Tile>> RunTiles(const PlannedBlock& planned, const Batch& batch, Range range,
                                     std::vector<Tile>& tiles) {
    const size_t threads = pool_->threads();
    const size_t count = std::min(std::max((range.size() + kTileRows - 1) / kTileRows,
                                           std::min(threads, range.size() / kLeastTileRows)),
                                  threads * kMostTilesPerThread);
    while (tiles.size() < count) {
      OARLOCK_ASSIGN(auto executor,
                     Executor::Compile(*registry_, planned.block, &scope_, &device_));
      tiles.push_back({std::move(executor)});
    }
    pool_->Run(static_cast<int>(count), [&](int index, int thread) {
      Tile& tile = tiles[index];
      const Range part = Range::Part(range.size(), count, index);
      tile.range = {range.begin + part.begin, range.begin + part.end};
      tile.row_count = static_cast<float>(part.size());
      tile.offsets.resize(batch.sparse.size());
      for (size_t i = 0; i < planned.feeds.size(); ++i) {
        tile.executor->feed(i) = FeedOf(planned.feeds[i], batch, tile);
      }
      tile.status = tile.executor->Run(scratch_[thread]);
    });
    for (size_t i = 0; i < count; ++i) {
      OARLOCK_TRY(tiles[i].status);
    }
    return std::span(tiles).first(count);
  }

  Tensor FeedOf(FeedSource source, const Batch& batch, Tile& tile) const {
    const size_t first = tile.range.begin;
    const auto rows = static_cast<int64_t>(tile.range.size());
    switch (source.kind) {
      case FeedSource::Kind::kLabel:
        return Tensor::View(&batch.labels[first], {rows, 1});
      case FeedSource::Kind::kDense:
        return Tensor::View(&batch.dense[first * plan_->dense_columns],
                            {rows, plan_->dense_columns});
      case FeedSource::Kind::kRowCount:
        return Tensor::View(&tile.row_count, {1});
      case FeedSource::Kind::kSparse:
        break;
    }
    const SparseValues& values = batch.sparse[source.feature];
    const int64_t first_key = values.offsets[first];
    std::vector<int64_t>& offsets = tile.offsets[source.feature];
    offsets.resize(rows + 1);
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] = values.offsets[first + i] - first_key;
    Tensor ids = Tensor::View(reinterpret_cast<const int64_t*>(values.keys.data()) + first_key,
                              {offsets.back()});
    ids.lod = {{offsets.data(), rows}};
    return ids;
  }

  std::span<const float> SumRows(std::span<const Tile> tiles, size_t t, size_t shares,
                                 size_t share) {
    PulledTable& table = tables_[t];
    const Range range = Range::Part(table.keys, shares, share);
    const std::span sums =
        row_gradients(t).subspan(range.begin * table.width, range.size() * table.width);
    std::ranges::fill(sums, 0.0F);
    for (const Tile& tile : tiles) {
      AddSelectedRows(tile.executor->fetch(plan_->TableFetch(t)), range, table.gradients.data());
    }
    return sums;
  }

  std::span<const float> SumBand(std::span<const Tile> tiles, const Band& band) {
    const DenseState::Matrix& matrix = dense_.matrices[band.parameter];
    const size_t first = band.rows.begin * matrix.width;
    const std::span sums(&dense_gradients_[matrix.weights_offset + first],
                         band.rows.size() * matrix.width);
    std::ranges::fill(sums, 0.0F);
    for (const Tile& tile : tiles) {
      const Tensor& gradient = tile.executor->fetch(ModelPlan::DenseFetch(band.parameter));
      simd::Accumulate(sums.data(), gradient.floats() + first, sums.size());
    }
    return sums;
  }

  const OpRegistry* registry_;
  const ModelPlan* plan_;
  ThreadPool* pool_;
  CpuDevice device_;
  DenseState dense_;
  std::vector<Band> bands_;
  std::vector<float> dense_gradients_;  // Then the step's totals.
  std::vector<PulledTable> tables_;
  Scope scope_;
  std::deque<Arena> scratch_;  // One for each thread.
  std::vector<Tile> train_tiles_;
  std::vector<Tile> predict_tiles_;
  float rows_ = 0;
  float loss_sum_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<Replica>> MakeCpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense, ThreadPool* pool) {
  return std::make_unique<CpuReplica>(registry, plan, std::move(dense), pool);
}

}  // namespace oarlock
