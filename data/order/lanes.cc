#include "data/order/lanes.h"

#include <algorithm>

#include "base/random.h"

namespace oarlock {

int64_t TotalSteps(const pb::TrainConfig& train, int64_t epoch_rows, int64_t first_step) {
  const int64_t steps = first_step + EpochSteps(train, epoch_rows) * train.epochs();
  return train.has_max_steps() ? std::min(steps, train.max_steps()) : steps;
}

void AdvancePosition(const pb::TrainConfig& train, int64_t epoch_rows, pb::Progress& progress) {
  progress.set_step(progress.step() + 1);
  progress.set_epoch_row(progress.epoch_row() + train.batch_size());
  if (progress.epoch_row() >= epoch_rows) {
    progress.set_epoch(progress.epoch() + 1);
    progress.set_epoch_row(0);
  }
}

std::optional<double> AddToWindow(const pb::TrainConfig& train, int64_t rows, double loss_sum,
                                  pb::Progress& progress) {
  rows += progress.window_rows();
  loss_sum += progress.window_loss_sum();
  const bool is_due = progress.step() % train.log_steps() == 0;
  progress.set_window_rows(is_due ? 0 : rows);
  progress.set_window_loss_sum(is_due ? 0 : loss_sum);
  if (!is_due || rows == 0) return {};
  return loss_sum / static_cast<double>(rows);
}

pb::TrainConfig EvaluationPass(pb::TrainConfig train) {
  constexpr int kLeastBatch = 2048;
  train.set_epochs(1);
  train.set_shuffle(false);
  train.set_batch_size(std::max(train.batch_size(), kLeastBatch));
  train.clear_max_steps();
  train.clear_exclude_steps();
  return train;
}

pb::TrainConfig SurveyPass(const pb::Job& job) {
  pb::TrainConfig pass = EvaluationPass(job.train());
  pass.set_shuffle(true);
  pass.clear_slices();
  pass.set_max_steps(EpochSteps(pass, job.data().survey_rows()));
  return pass;
}

Dealer::Dealer(std::vector<pb::FileIndex> files, pb::TrainConfig train, RowFilter filter)
    : files_(std::move(files)), train_(std::move(train)), filter_(filter) {
  int32_t file = 0;
  for (const pb::FileIndex& index : files_) rows_ += filter_.Count(file++, index.file());
}

// Each round has one slice of every shard, so that no stretch of the files is missing for long.
std::vector<Dealer::Placed> Dealer::Slices(int64_t epoch) const {
  const int64_t rounds = train_.shuffle() ? train_.slices() : 1;
  Random random({train_.seed(), static_cast<uint64_t>(epoch)});
  std::vector<Placed> slices;
  for (int64_t round = 0; round < rounds; ++round) {
    const size_t first = slices.size();
    for (int32_t file = 0; file < std::ssize(files_); ++file) {
      for (int32_t shard = 0; shard < files_[file].shards_size(); ++shard) {
        const int64_t rows = filter_.Count(file, files_[file].shards(shard));
        const auto begin = static_cast<int32_t>(rows * round / rounds);
        const auto end = static_cast<int32_t>(rows * (round + 1) / rounds);
        if (end > begin) slices.push_back({file, shard, begin, end - begin, 0});
      }
    }
    if (train_.shuffle()) random.Shuffle(std::span(slices).subspan(first));
  }
  return slices;
}

const std::vector<Dealer::Placed>& Dealer::Order(int64_t epoch) {
  if (const auto known = recent_orders_.find(epoch); known != recent_orders_.end()) {
    return known->second;
  }
  // Readers run a little ahead of each other, so two epochs can be in use.
  std::erase_if(recent_orders_,
                [&](const auto& entry) { return std::abs(entry.first - epoch) > 1; });
  const std::vector<Placed> slices = Slices(epoch);
  // Going round the lanes keeps unshuffled data near to its order in the files.
  std::vector<Placed>& order = recent_orders_[epoch];
  int64_t rows = 0;
  for (int lane = 0; lane < train_.lanes(); ++lane) {
    for (size_t i = lane; i < slices.size(); i += train_.lanes()) {
      rows += slices[i].rows;
      order.emplace_back(slices[i]).end_row = rows;
    }
  }
  return order;
}

std::vector<pb::Piece> Dealer::Deal(int64_t epoch, int lane, int64_t from_row, size_t most) {
  const int lanes = train_.lanes();
  const int64_t lane_begin = rows_ / lanes * lane + std::min<int64_t>(lane, rows_ % lanes);
  const int64_t lane_end = lane_begin + LaneRows(rows_, lanes, lane);
  const std::vector<Placed>& order = Order(epoch);
  int64_t row = lane_begin + from_row;
  std::vector<pb::Piece> pieces;
  for (auto placed = std::ranges::upper_bound(order, row, {}, &Placed::end_row);
       row < lane_end && pieces.size() < most; ++placed) {
    pb::Piece& piece = pieces.emplace_back();
    piece.set_file(placed->file);
    piece.set_path(files_[placed->file].file().path());
    *piece.mutable_layout() = files_[placed->file].layout();
    *piece.mutable_shard() = files_[placed->file].shards(placed->shard);
    const int64_t shard_begin = placed->end_row - placed->rows - placed->begin;
    piece.set_begin(static_cast<int32_t>(row - shard_begin));
    row = std::min(placed->end_row, lane_end);
    piece.set_end(static_cast<int32_t>(row - shard_begin));
  }
  return pieces;
}

void OrderRows(const pb::TrainConfig& train, int64_t epoch, const pb::Piece& piece,
               std::vector<int32_t>& order, RowFilter filter,
               const std::function<bool(int32_t)>& is_latest) {
  order.clear();
  const pb::Shard& shard = piece.shard();
  // In a log that is sorted by time, one shard at most has both kinds.
  const bool is_mixed = filter.is_by_time() && shard.latest_rows() % shard.rows() != 0;
  for (int32_t i = 0; i < shard.rows(); ++i) {
    const bool is_late = is_mixed ? is_latest(i) : shard.latest_rows() > 0;
    if (filter.Passes(piece.file(), shard.first_row() + i, is_late)) order.push_back(i);
  }
  if (!train.shuffle()) return;
  Random({train.seed(), static_cast<uint64_t>(epoch), static_cast<uint64_t>(piece.file()),
          static_cast<uint64_t>(piece.shard().first_row())})
      .Shuffle(std::span(order));
}

}  // namespace oarlock
