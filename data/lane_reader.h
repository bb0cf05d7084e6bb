#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "data/lanes.h"
#include "data/row_parser.h"

namespace oarlock {

// Reads one trainer's share of each step. It holds the text of one shard for each lane, and parses
// a row when a step takes it. Not thread-safe.
class LaneReader {
 public:
  // Gives the next pieces of a lane, as Dealer::Deal does.
  using DealFunction =
      std::function<StatusOr<std::vector<pb::Piece>>(int64_t epoch, int lane, int64_t from_row)>;

  struct Options {
    pb::DataConfig data;
    pb::TrainConfig train;
    int64_t epoch_rows = 0;
    std::vector<int> lanes;
    pb::Progress start;
  };

  LaneReader(Options options, Storage* storage, DealFunction deal);

  // The next step's rows, lane after lane.
  Status Next(Batch& batch);

 private:
  struct Lane {
    int id = 0;
    std::deque<pb::Piece> pieces;  // Those after the current one.
    int32_t file = -1;
    std::unique_ptr<RowParser> parser;
    // The current piece's rows, in the epoch's order.
    std::string text;
    std::vector<Record> records;
    size_t next = 0;
  };

  Status Take(Lane& lane, int64_t from_row, int64_t to_row, Batch& batch);
  Status OpenPiece(Lane& lane, int64_t from_row);

  Options options_;
  Storage* storage_;
  DealFunction deal_;
  pb::Progress position_;
  std::vector<Lane> lanes_;
  std::map<int32_t, Layout> layouts_;
  // A shard as it was read.
  std::string text_;
  std::vector<Record> records_;
  std::vector<int32_t> order_;
};

}  // namespace oarlock
