#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "data/features/row_parser.h"
#include "data/order/lanes.h"
#include "data/order/row_clock.h"
#include "data/order/shard_reader.h"

namespace oarlock {

class ShardPrefetcher;

// Reads some lanes' share of each step. It holds the text of one shard for each lane, and parses
// a row when a step takes it, by the layout that came with the piece. After an error it is not to
// be read on. Not thread-safe.
class LaneReader {
 public:
  // Gives the next pieces of a lane, as Dealer::Deal does.
  using DealFunction =
      std::function<StatusOr<std::vector<pb::Piece>>(int64_t epoch, int lane, int64_t from_row)>;

  struct Options {
    pb::DataConfig data;
    SideTables side_tables;
    pb::TrainConfig train;
    int64_t epoch_rows = 0;
    std::vector<int> lanes;
    pb::Progress start;
    RowFilter filter;
    // Where the first epoch over these files stands among the job's steps, and among the epochs of
    // the job and its ancestors; and the steps of those ancestors.
    int64_t first_step = 0;
    int64_t first_epoch = 0;
    int64_t earlier_steps = 0;
    bool counts_missing = false;
    std::function<bool(int64_t step)> also_counts_missing;  // Of dense features. It may be empty.
    IdSet* ids = nullptr;                                   // As for RowEncoder::GatherIds.
  };

  LaneReader(Options options, Storage* storage, DealFunction deal);

  // The next step's rows, lane after lane.
  Status Next(Batch& batch);
  void Seek(int64_t step);

 private:
  struct Lane {
    int id = 0;
    int64_t epoch = -1;
    // The last deal, which starts at the lane's row `dealt_row`.
    std::vector<pb::Piece> pieces;
    int64_t dealt_row = 0;
    size_t pieces_read_ahead = 0;  // The end of those that were asked for.
    int32_t file = -1;
    std::unique_ptr<RowParser> parser;
    std::unique_ptr<RowClock> clock;  // If the filter is by time.
    std::shared_ptr<ShardPrefetcher> remote_shards;
    // The current piece's rows, in the epoch's order, from the lane's row `first_row` on.
    std::vector<char> text;  // Of its whole shard.
    std::vector<Record> records;
    int64_t first_row = 0;
    bool is_excluded = false;  // The records are then empty.
  };

  Status Take(Lane& lane, int64_t from_row, int64_t to_row, Batch& batch);
  StatusOr<const pb::Piece*> FindPiece(Lane& lane, int64_t row);
  Status OpenPiece(Lane& lane, int64_t row);
  void Prefetch(Lane& lane, const pb::Piece& piece);
  // Of the local shards from piece `next` on.
  void ReadAhead(Lane& lane, size_t next);

  Options options_;
  Storage* storage_;
  DealFunction deal_;
  pb::Progress position_;
  std::vector<Lane> lanes_;
  ShardReader shards_;
  std::vector<int32_t> order_;
};

}  // namespace oarlock
