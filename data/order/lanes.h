// Which rows make a step. It depends on the seed, the epoch and the files' row counts, and on
// nothing else.
//
// An epoch's rows are numbered from 0, and a step takes the next batch_size numbers. Number p is
// the next row of lane p % lanes. So every lane gives an equal slice, the remainder rotates, and
// the count of rows taken fixes the position of every lane.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "data/order/holdout.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// How many of an epoch's first `rows` rows belong to `lane`.
inline int64_t LaneRows(int64_t rows, int lanes, int lane) {
  return (rows + lanes - 1 - lane) / lanes;
}

inline int64_t EpochSteps(const pb::TrainConfig& train, int64_t epoch_rows) {
  return (epoch_rows + train.batch_size() - 1) / train.batch_size();
}

// Where training ends, if it goes over `epoch_rows` rows an epoch from `first_step` on.
int64_t TotalSteps(const pb::TrainConfig& train, int64_t epoch_rows, int64_t first_step = 0);

// Moves the step and the position in the data on by one step.
void AdvancePosition(const pb::TrainConfig& train, int64_t epoch_rows, pb::Progress& progress);

// For the step that `progress` has just been moved past. Returns the mean loss since the last point
// of the loss curve, if the next one is due.
std::optional<double> AddToWindow(const pb::TrainConfig& train, int64_t rows, double loss_sum,
                                  pb::Progress& progress);

// The settings of one pass over evaluation files.
pb::TrainConfig EvaluationPass(pb::TrainConfig train);
// Likewise, over a sample of a partition.
pb::TrainConfig SurveyPass(const pb::Job& job);

// Deals shards to lanes: they are put in one row, in the epoch's order, and that is cut into one
// run for each lane. A shard that lies across a cut is shared. With train.slices, the same goes for
// the shards' slices. Not thread-safe.
class Dealer {
 public:
  Dealer(std::vector<pb::FileIndex> files, pb::TrainConfig train, RowFilter filter = {});

  int64_t rows() const { return rows_; }
  const std::vector<pb::FileIndex>& files() const { return files_; }

  // Up to `most` pieces of `lane`, from its row `from_row` on.
  std::vector<pb::Piece> Deal(int64_t epoch, int lane, int64_t from_row, size_t most);

 private:
  struct Placed {
    int32_t file;
    int32_t shard;
    int32_t begin;  // Among the shard's rows, in the epoch's order.
    int32_t rows;
    int64_t end_row;  // In the epoch's order.
  };

  const std::vector<Placed>& Order(int64_t epoch);
  std::vector<Placed> Slices(int64_t epoch) const;

  std::vector<pb::FileIndex> files_;
  pb::TrainConfig train_;
  RowFilter filter_;
  int64_t rows_ = 0;
  std::map<int64_t, std::vector<Placed>> recent_orders_;
};

// The order in an epoch of a shard's rows that pass `filter`. For a filter by time, `is_latest`
// tells of a row by its place in the shard.
void OrderRows(const pb::TrainConfig& train, int64_t epoch, const pb::Piece& piece,
               std::vector<int32_t>& order, RowFilter filter = {},
               const std::function<bool(int32_t)>& is_latest = {});

}  // namespace oarlock
