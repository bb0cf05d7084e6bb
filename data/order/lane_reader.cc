#include "data/order/lane_reader.h"

#include "data/files/partitions.h"
#include "data/order/shard_prefetcher.h"
#include "data/order/stored_layout.h"

namespace oarlock {

LaneReader::LaneReader(Options options, Storage* storage, DealFunction deal)
    : options_(std::move(options)),
      storage_(storage),
      deal_(std::move(deal)),
      position_(options_.start),
      lanes_(options_.lanes.size()),
      shards_(storage) {
  for (size_t i = 0; i < lanes_.size(); ++i) lanes_[i].id = options_.lanes[i];
}

Status LaneReader::Next(Batch& batch) {
  const pb::TrainConfig& train = options_.train;
  const int64_t begin = position_.epoch_row();
  const bool is_excluded = std::ranges::binary_search(train.exclude_steps(), position_.step() + 1);
  const int64_t end =
      is_excluded ? begin : std::min(begin + train.batch_size(), options_.epoch_rows);
  const bool counts_dense =
      options_.also_counts_missing && options_.also_counts_missing(position_.step());
  batch.missing_rows.resize(counts_dense ? options_.data.dense_size() : 0);
  if (options_.counts_missing)
    batch.missing_rows.resize(options_.data.dense_size() + options_.data.sparse_size());
  batch.Clear(options_.data.sparse_size());
  for (Lane& lane : lanes_) {
    OARLOCK_TRY(Take(lane, LaneRows(begin, train.lanes(), lane.id),
                     LaneRows(end, train.lanes(), lane.id), batch));
    Random seeds({static_cast<uint64_t>(options_.earlier_steps + position_.step()),
                  static_cast<uint64_t>(lane.id)});
    while (batch.row_seeds.size() < batch.rows()) batch.row_seeds.push_back(seeds.Next());
    batch.lane_ends.push_back(batch.rows());
  }
  AdvancePosition(train, options_.epoch_rows, position_);
  return OkStatus();
}

void LaneReader::Seek(int64_t step) {
  const int64_t steps = EpochSteps(options_.train, options_.epoch_rows);
  position_.set_step(step);
  position_.set_epoch(options_.first_epoch + (step - options_.first_step) / steps);
  position_.set_epoch_row((step - options_.first_step) % steps * options_.train.batch_size());
}

Status LaneReader::Take(Lane& lane, int64_t from_row, int64_t to_row, Batch& batch) {
  if (std::exchange(lane.epoch, position_.epoch()) != position_.epoch()) {
    lane.pieces.clear();
    lane.records.clear();
  }
  for (int64_t row = from_row; row < to_row;) {
    if (row < lane.first_row || row >= lane.first_row + std::ssize(lane.records)) {
      OARLOCK_TRY(OpenPiece(lane, row));
    }
    const std::span<const Record> rest = std::span(lane.records).subspan(row - lane.first_row);
    const int64_t rows = std::min<int64_t>(to_row - row, std::ssize(rest));
    if (!lane.is_excluded) lane.parser->Append(rest.first(rows), lane.file, batch);
    row += rows;
  }
  return OkStatus();
}

// Also sets the lane's first_row.
StatusOr<const pb::Piece*> LaneReader::FindPiece(Lane& lane, int64_t row) {
  lane.first_row = lane.dealt_row;
  for (const pb::Piece& piece : lane.pieces) {
    const int64_t end_row = lane.first_row + piece.end() - piece.begin();
    if (row >= lane.first_row && row < end_row) return &piece;
    lane.first_row = end_row;
  }
  OARLOCK_ASSIGN(lane.pieces, deal_(lane.epoch, lane.id, row));
  if (lane.pieces.empty()) return Error(StatusCode::kInternal, "lane ", lane.id, " ran out early");
  lane.first_row = lane.dealt_row = row;
  lane.pieces_read_ahead = 0;
  return lane.pieces.data();
}

void LaneReader::Prefetch(Lane& lane, const pb::Piece& piece) {
  if (IsOfExcluded(piece.shard()) || !IsSlowShard(*storage_, piece.path(), piece.shard())) return;
  if (lane.remote_shards == nullptr)
    lane.remote_shards = std::make_shared<ShardPrefetcher>(storage_);
  lane.remote_shards->Start(piece);
}

void LaneReader::ReadAhead(Lane& lane, size_t next) {
  // A disk that a save keeps busy can take many steps to answer.
  constexpr int64_t kRowsAhead = 4096;
  constexpr size_t kMostPiecesAhead = 8;
  const size_t end = std::min(lane.pieces.size(), next + kMostPiecesAhead);
  for (int64_t rows = 0; next < end && rows < kRowsAhead; ++next) {
    const pb::Piece& piece = lane.pieces[next];
    rows += piece.shard().rows();
    if (next < lane.pieces_read_ahead || IsOfExcluded(piece.shard())) continue;
    shards_.ReadAhead(piece.path(), piece.shard());
    lane.pieces_read_ahead = next + 1;
  }
}

Status LaneReader::OpenPiece(Lane& lane, int64_t row) {
  lane.records.clear();
  OARLOCK_ASSIGN(const pb::Piece* found, FindPiece(lane, row));
  const pb::Piece& piece = *found;
  lane.is_excluded = IsOfExcluded(piece.shard());
  if (lane.is_excluded) {
    lane.records.resize(piece.end() - piece.begin());
    return OkStatus();
  }
  if (lane.file != piece.file()) {
    OARLOCK_ASSIGN(Layout layout, LoadLayout(piece.layout()));
    lane.file = piece.file();
    if (options_.filter.is_by_time())
      lane.clock = std::make_unique<RowClock>(options_.data, layout);
    lane.parser =
        std::make_unique<RowParser>(options_.data, std::move(layout), options_.side_tables);
    if (options_.ids != nullptr) lane.parser->encoder().GatherIds(options_.ids);
  }
  ShardReader* shard = &shards_;
  if (IsSlowShard(*storage_, piece.path(), piece.shard())) {
    Prefetch(lane, piece);
    OARLOCK_ASSIGN(shard, lane.remote_shards->Take());
  } else {
    OARLOCK_TRY(shards_.Read(piece.path(), piece.shard(), lane.parser->layout()));
  }
  OrderRows(options_.train, position_.epoch(), piece, order_, options_.filter,
            [&](int32_t row) { return lane.clock->IsLatest(shard->records()[row]); });
  if (std::ssize(order_) != options_.filter.Count(piece.file(), piece.shard())) {
    return Mistake("the times in ", piece.path(),
                   " no longer read as they did when it was indexed; ",
                   "do all hosts know data.time_zone alike?");
  }
  for (int32_t i = piece.begin(); i < piece.end(); ++i)
    lane.records.push_back(shard->records()[order_[i]]);
  shard->SwapText(lane.text);
  const size_t next = std::distance(std::as_const(lane.pieces).data(), found) + 1;
  if (next < lane.pieces.size()) Prefetch(lane, lane.pieces[next]);
  ReadAhead(lane, next);
  return OkStatus();
}

}  // namespace oarlock
