#include "insight/encoded_rows.h"

#include <algorithm>
#include <numeric>

#include "data/features/row_parser.h"
#include "data/formats/columns.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr int kNoTimes = -1;

Range KeyRange(const SparseValues& values, size_t row) {
  if (values.offsets.empty()) return {row, row + 1};
  return {static_cast<size_t>(values.offsets[row]), static_cast<size_t>(values.offsets[row + 1])};
}

// Unlike an encoder, it always writes offsets.
void AppendRow(const SparseValues& from, size_t row, SparseValues& to) {
  const Range keys = KeyRange(from, row);
  if (to.offsets.empty()) {
    to.offsets.resize(to.keys.size() + 1);
    std::iota(to.offsets.begin(), to.offsets.end(), 0);
  }
  to.keys.insert(to.keys.end(), from.keys.begin() + keys.begin, from.keys.begin() + keys.end);
  if (!from.values.empty()) {
    to.values.insert(to.values.end(), from.values.begin() + keys.begin,
                     from.values.begin() + keys.end);
  }
  to.offsets.push_back(std::ssize(to.keys));
}

template <typename Feature>
bool Moves(const Feature& feature, const ColumnShuffle& shuffle) {
  return !shuffle.donors.empty() && (SourceOf(feature) == shuffle.column ||
                                     (feature.has_since() && feature.since() == shuffle.column));
}

pb::DenseColumn& AddCopy(const pb::DenseColumn& feature, pb::DataConfig& data) {
  return *data.add_dense() = feature;
}
pb::SparseColumn& AddCopy(const pb::SparseColumn& feature, pb::DataConfig& data) {
  return *data.add_sparse() = feature;
}

// The numbers that come first in RowEncoder::unfitted.
size_t UnfittedNumbers(const pb::DataConfig& recipe) {
  size_t count = 0;
  for (const pb::DenseColumn& feature : recipe.dense()) {
    if (feature.transform() == pb::TRANSFORM_STANDARDIZE && feature.mean().empty())
      count += WidthOf(feature);
  }
  return count;
}

}  // namespace

EncodedRows::EncodedRows(const pb::DataConfig& recipe) : recipe_(recipe), wider_(recipe) {
  for (const InputColumn& column : FeatureColumns(recipe)) {
    if (column.dense == nullptr && column.sparse == nullptr)
      wider_.add_sparse()->set_name(*column.name);
  }
  std::sort(wider_.mutable_sparse()->pointer_begin(), wider_.mutable_sparse()->pointer_end(),
            [](const auto* a, const auto* b) { return a->name() < b->name(); });
  // An encoder hands out the numbers of a feature that is not fitted yet, and in full precision.
  const auto add_times = [&](const auto& feature) {
    if (!feature.has_since()) return kNoTimes;
    for (const std::string& column : {SourceOf(feature), feature.since()}) {
      pb::DenseColumn& time = *wider_.add_dense();
      time.set_column(column);
      time.set_part(pb::TIME_PART_UNIX);
      time.set_transform(pb::TRANSFORM_STANDARDIZE);
      *time.mutable_missing() = feature.missing();
    }
    return static_cast<int>(std::exchange(times_per_row_, times_per_row_ + 2));
  };
  for (const pb::DenseColumn& feature : recipe.dense()) dense_times_.push_back(add_times(feature));
  for (const pb::SparseColumn& each : wider_.sparse()) sparse_times_.push_back(add_times(each));
  all_.Clear(wider_.sparse_size());
}

StatusOr<EncodedRows> EncodedRows::Of(const RowSample& sample, const SideTables& tables) {
  EncodedRows rows(sample.data);
  for (int32_t i = 0; i < std::ssize(sample.files); ++i) rows.Parse(sample.files[i], i, tables);
  if (rows.rows() > 0) return rows;
  if (rows.bad_rows().empty()) return Mistake("there are no rows to measure the model on");
  const BadRow& row = rows.bad_rows()[0];
  return Mistake("a model can be measured only on good rows with labels, and every row is bad. ",
                 "One is ", sample.files[row.origin.file].path, ":", row.origin.line, ": ",
                 row.reason);
}

void EncodedRows::Parse(const SampledFile& file, int32_t index, const SideTables& tables) {
  if (file.records.empty()) return;
  Layout layout = file.layout.layout;
  const CellsByName cells = CellsOfWanted(recipe_, layout);
  layout.positions.clear();
  for (const std::string& name : WantedColumns(wider_, layout.labels))
    layout.positions.push_back(cells.at(name));
  RowParser parser(wider_, std::move(layout), tables);
  const size_t first_time = UnfittedNumbers(recipe_);
  for (const SampledRecord& record : file.records) {
    const size_t rows_before = rows();
    parser.Append({record.text, record.line}, index, all_);
    if (rows() == rows_before || times_per_row_ == 0) continue;
    const std::span times = parser.encoder().unfitted().subspan(first_time, times_per_row_);
    unix_seconds_.insert(unix_seconds_.end(), times.begin(), times.end());
  }
}

std::vector<bool> EncodedRows::AreGood() const {
  std::vector<bool> good(rows() + bad_rows().size(), true);
  for (size_t i = 0; i < bad_rows().size(); ++i) good[bad_rows()[i].good_rows_before + i] = false;
  return good;
}

std::span<const float> EncodedRows::LabelsOf(size_t row) const {
  const size_t width = PredictedCount(recipe_);
  return std::span(all_.labels).subspan(row * width, width);
}

std::span<const uint64_t> EncodedRows::GroupOf(size_t row) const {
  const std::span groups(all_.groups);
  return groups.empty() ? groups : groups.subspan(row, 1);
}

void EncodedRows::Fill(Range rows, const ColumnShuffle& shuffle, Batch& batch) const {
  batch.Clear(0);
  batch.origins.assign(all_.origins.begin() + rows.begin, all_.origins.begin() + rows.end);
  batch.labels.resize(rows.size() * PredictedCount(recipe_));
  FillDense(rows, shuffle, batch.dense);
  std::vector<SparseValues> keys(wider_.sparse_size());
  for (int slot = 0; slot < wider_.sparse_size(); ++slot) {
    if (wider_.sparse(slot).cross().empty()) keys[slot] = SingleKeys(slot, rows, shuffle);
  }
  for (int slot = 0; slot < wider_.sparse_size(); ++slot) {
    if (!wider_.sparse(slot).cross().empty()) keys[slot] = CrossKeys(slot, rows, keys);
  }
  for (const pb::SparseColumn& feature : recipe_.sparse())
    batch.sparse.push_back(std::move(keys[FindSparse(wider_, feature.name())]));
}

void EncodedRows::FillDense(Range rows, const ColumnShuffle& shuffle,
                            std::vector<float>& numbers) const {
  const size_t width = DenseWidth(recipe_);
  if (width == 0) return;
  const auto stored = [&](size_t row) { return &all_.dense[row * (width + times_per_row_)]; };
  for (size_t row = rows.begin; row < rows.end; ++row)
    numbers.insert(numbers.end(), stored(row), stored(row) + width);
  size_t first = 0;
  for (int i = 0; i < recipe_.dense_size(); first += WidthOf(recipe_.dense(i++))) {
    const pb::DenseColumn& feature = recipe_.dense(i);
    if (!Moves(feature, shuffle)) continue;
    const size_t size = WidthOf(feature);
    const Batch distances =
        feature.has_since() ? Distances(feature, dense_times_[i], rows, shuffle) : Batch();
    for (size_t k = 0; k < rows.size(); ++k) {
      const float* from = feature.has_since() ? &distances.dense[k * size]
                                              : stored(shuffle.donors[rows.begin + k]) + first;
      std::copy_n(from, size, &numbers[k * width + first]);
    }
  }
}

SparseValues EncodedRows::SingleKeys(int slot, Range rows, const ColumnShuffle& shuffle) const {
  const pb::SparseColumn& feature = wider_.sparse(slot);
  const bool moves = Moves(feature, shuffle);
  if (moves && feature.has_since())
    return std::move(Distances(feature, sparse_times_[slot], rows, shuffle).sparse[0]);
  const SparseValues& from = all_.sparse[slot];
  SparseValues values;
  values.keys.reserve(rows.size());
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const size_t source = moves ? shuffle.donors[row] : row;
    if (!from.offsets.empty()) {
      AppendRow(from, source, values);
      continue;
    }
    values.keys.push_back(from.keys[source]);
    if (!from.values.empty()) values.values.push_back(from.values[source]);
  }
  return values;
}

SparseValues EncodedRows::CrossKeys(int slot, Range rows,
                                    std::span<const SparseValues> singles) const {
  const pb::SparseColumn& cross = wider_.sparse(slot);
  std::vector<const SparseValues*> members;
  for (const std::string& name : cross.cross())
    members.push_back(&singles[FindSparse(wider_, name)]);
  KeyEncoder encoder = KeyEncoder::OfDecoded(recipe_);
  std::vector<std::span<const uint64_t>> keys(members.size());
  SparseValues values;
  for (size_t k = 0; k < rows.size(); ++k) {
    for (size_t i = 0; i < members.size(); ++i) {
      const Range range = KeyRange(*members[i], k);
      keys[i] = std::span(members[i]->keys).subspan(range.begin, range.size());
    }
    // Two long lists from different rows can have too many combinations. The row then keeps its
    // own.
    if (!encoder.AppendCross(cross, keys, values).empty())
      AppendRow(all_.sparse[slot], rows.begin + k, values);
  }
  return values;
}

// The batch has only that feature, as an encoder makes it from a column of seconds.
template <typename Feature>
Batch EncodedRows::Distances(const Feature& feature, int first_time, Range rows,
                             const ColumnShuffle& shuffle) const {
  pb::DataConfig data;
  data.set_encoding(recipe_.encoding());
  data.set_key_version(recipe_.key_version());
  Feature& plain = AddCopy(feature, data);
  plain.clear_since();
  plain.clear_missing();
  RowEncoder encoder(data, {.cells = 1, .positions = {0}});
  Batch batch;
  batch.Clear(data.sparse_size());
  NumberBuffer buffer;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    const size_t end = shuffle.RowFor(SourceOf(feature), row) * times_per_row_ + first_time;
    const size_t start = shuffle.RowFor(feature.since(), row) * times_per_row_ + first_time + 1;
    const std::string_view text = NumberText(unix_seconds_[end] - unix_seconds_[start], buffer);
    encoder.Append({&text, 1}, batch);
    // A raw feature has no key for a distance below zero, which then counts as missing.
    if (batch.rows() == row - rows.begin) encoder.Append(std::array{std::string_view()}, batch);
  }
  OARLOCK_CHECK(batch.rows() == rows.size());
  return batch;
}

}  // namespace oarlock
