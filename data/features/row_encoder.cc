#include "data/features/row_encoder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include <absl/container/flat_hash_map.h>

#include "base/simd.h"
#include "data/features/counts.h"
#include "data/features/piecewise.h"
#include "data/formats/number_text.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// What the model gets for an infinity, whatever the transform. It is far out, but trains.
constexpr float kInfinityAsInput = 16;

std::string NoNumber(const std::string& column, std::string_view cell, Number::Kind kind) {
  if (kind == Number::kAmbiguous) return InColumn(column, Quote(cell), kAmbiguousNumber);
  const bool has_other_mark = DecimalShownBy(cell) != Decimal::kUnknown;
  return InColumn(column, Quote(cell),
                  has_other_mark ? " has another decimal mark than the job; see data.decimal"
                                 : " is not a finite number");
}

// False unless the cell is a few digits, or empty.
inline bool SquashCount(std::string_view cell, const SmallCounts& counts, float& squashed) {
  if (cell.size() > 9) return false;
  uint32_t count = 0;
  for (const char c : cell) {
    const auto digit = static_cast<uint32_t>(c - '0');
    if (digit > 9) return false;
    count = count * 10 + digit;
  }
  squashed = count < counts.size() ? counts[count] : Squash(count);
  return true;
}

OARLOCK_INLINE void AddKey(uint64_t key, std::vector<uint64_t>& keys) {
  // There are more of these arrays than the processor follows on its own.
  __builtin_prefetch(&keys.emplace_back(key) + 16, /*write=*/1);
}

// The two kinds of row.
struct TextRow {
  static constexpr bool IsSingle(int /*cell*/) { return true; }
  std::string_view First(int cell) const { return cells[cell]; }
  Values All(int cell) const { return {&(held = cells[cell]), 1}; }

  const CellSplitter& cells;
  mutable std::string_view held;
};

struct ListRow {
  bool IsSingle(int cell) const { return cells.count(cell) == 1; }
  std::string_view First(int cell) const { return cells.value(cell, 0); }
  Values All(int cell) const { return cells.values(cell); }

  const Cells& cells;
};

// "1, 2", "1 2" and "1|2" are two numbers each.
void SplitNumbers(std::string_view text, Decimal decimal, std::vector<std::string_view>& items) {
  const size_t mark = text.find_first_of(decimal == Decimal::kComma ? "|;" : "|;,");
  if (mark != std::string_view::npos) {
    SplitAt(text, text.substr(mark, 1), items);
    return;
  }
  while (!text.empty()) {
    items.push_back(text.substr(0, text.find_first_of(" \t\n")));
    text = Trim(text.substr(items.back().size()));
  }
}

}  // namespace

RowEncoder::RowEncoder(const pb::DataConfig& data, const Layout& layout, const SideTables& tables)
    : data_(data),
      decimal_(layout.decimal),
      keys_(data, layout),
      derived_keys_(KeyEncoder::OfDecoded(data)),
      labels_(data, layout, keys_) {
  if (layout.positions.empty()) return;  // The file has no rows.
  const std::vector<InputColumn> columns = FeatureColumns(data);
  member_columns_.reserve(columns.size());
  derived_.emplace(data, layout, tables);
  for (const InputColumn& input : columns) {
    const auto& [name, dense, sparse, is_time] = input;
    const int cell = derived_->Place(input);
    if (dense != nullptr) {
      const bool is_simple = dense->transform() == pb::TRANSFORM_LOG1P && !dense->has_size() &&
                             dense->missing().empty();
      dense_.push_back({cell, dense->transform(), is_simple, dense});
      continue;
    }
    const pb::SparseColumn* column = sparse;
    auto slot = static_cast<int>(data.sparse_size() + member_columns_.size());
    if (sparse == nullptr) {
      member_columns_.emplace_back().set_name(*name);
      column = &member_columns_.back();
    } else {
      slot = sparse_.empty() ? 0 : sparse_.back().slot + 1;
      while (&data.sparse(slot) != sparse) ++slot;
    }
    const bool simple =
        !IsList(*column) && !column->raw() && !column->weighted() && !IsBucketed(*column);
    sparse_.push_back({cell, slot, simple, FeatureSeed(KeySpaceOf(*column)), column});
  }
  if (derived_->empty()) derived_.reset();
  CountWords();
  members_.resize(member_columns_.size());
  absl::flat_hash_map<std::string, int> slots;
  for (const Sparse& feature : sparse_) slots.emplace(feature.column->name(), feature.slot);
  for (int slot = 0; slot < data.sparse_size(); ++slot) {
    if (data.sparse(slot).cross().empty()) continue;
    Cross& cross = crosses_.emplace_back(Cross{slot, {}, &data.sparse(slot)});
    for (const std::string& member : cross.column->cross()) cross.members.push_back(slots[member]);
  }
  if (layout.labels == Labels::kIgnored) return;
  const auto cell = layout.positions.begin() + std::ssize(InputColumns(data));
  label_cells_.assign(cell, cell + LabelCount(data));
  if (data.has_weight()) weight_cell_ = cell[LabelCount(data)];
  if (data.has_group()) group_cell_ = layout.positions.back();
}

std::optional<PlainColumns> RowEncoder::plain_columns() const {
  if (derived_ || label_cells_.size() != 1 || !labels_.takes_digits() || data_.has_weight() ||
      data_.has_group() || !crosses_.empty() || words_ < sparse_.size() ||
      !std::ranges::all_of(dense_, &Dense::simple)) {
    return std::nullopt;
  }
  PlainColumns columns{.label_cell = label_cells_[0]};
  for (const Dense& feature : dense_) columns.number_cells.push_back(feature.cell);
  for (const Sparse& feature : sparse_) columns.words.push_back({feature.cell, feature.seed});
  return columns;
}

void RowEncoder::GatherIds(IdSet* ids) {
  for (Sparse& feature : sparse_) {
    if (!KeepsIds(data_, *feature.column)) continue;
    feature.simple = false;
    feature.ids = ids;
  }
  CountWords();
}

void RowEncoder::CountWords() {
  const auto is_word = [&](const Sparse& feature) {
    return feature.simple && feature.slot < data_.sparse_size();
  };
  words_ = std::ranges::find_if_not(sparse_, is_word) - sparse_.begin();
}

std::string RowEncoder::Encode(const CellSplitter& cells, Batch& batch) {
  return derived_ ? WidenAndEncode(TextRow{cells}, batch) : EncodeRow(TextRow{cells}, batch);
}

std::string RowEncoder::Encode(const Cells& cells, Batch& batch) {
  keys_.set_had_escapes(cells.had_escapes());
  std::string reason =
      derived_ ? WidenAndEncode(ListRow{cells}, batch) : EncodeRow(ListRow{cells}, batch);
  keys_.set_had_escapes(false);
  return reason;
}

void RowEncoder::Append(Values texts, Batch& batch) {
  given_.Clear();
  for (const std::string_view text : texts) {
    given_.Add(text);
    given_.EndCell();
  }
  EndRow({}, Encode(given_, batch), batch);
}

void RowEncoder::EndRow(RowOrigin origin, std::string reason, Batch& batch) const {
  if (reason.empty()) {
    batch.origins.push_back(origin);
    return;
  }
  const size_t rows = batch.rows();
  batch.labels.resize(rows * labels_.width());
  batch.weights.resize(std::min(batch.weights.size(), rows));
  batch.groups.resize(std::min(batch.groups.size(), rows));
  batch.dense.resize(rows * DenseWidth(data_));
  for (SparseValues& values : batch.sparse) {
    if (!values.offsets.empty()) values.offsets.resize(rows + 1);
    values.keys.resize(values.offsets.empty() ? rows : values.offsets.back());
    values.values.resize(std::min(values.values.size(), values.keys.size()));
  }
  batch.bad_rows.push_back({origin, std::move(reason), rows});
}

inline SparseValues& RowEncoder::Slot(int slot, Batch& batch) {
  return slot < data_.sparse_size() ? batch.sparse[slot] : members_[slot - data_.sparse_size()];
}

OARLOCK_CLONED size_t RowEncoder::EncodeCounts(const CellSplitter& cells,
                                               std::vector<float>& numbers) const {
  const char* text = cells.text();
  const uint32_t* starts = cells.starts();
  const uint32_t bytes = starts[cells.size()] - 1;
  if (bytes < sizeof(uint64_t)) return 0;
  const SmallCounts& counts = SquashedCounts();
  const size_t before = numbers.size();
  numbers.resize(before + dense_.size());
  float* const first = numbers.data() + before;
  float* out = first;
  for (const Dense& feature : dense_) {
    const uint32_t start = starts[feature.cell];
    const uint32_t size = starts[feature.cell + 1] - start - 1;
    if (!feature.simple || size >= sizeof(uint64_t)) break;
    const uint32_t from = std::min<uint32_t>(start, bytes - sizeof(uint64_t));
    uint64_t digits = 0;
    std::memcpy(&digits, text + from, sizeof(digits));
    const uint64_t count = CountIn(digits >> (8 * (start - from) % 64), size);
    if (count == kNoCount) break;
    *out++ = count < counts.size() ? counts[count] : Squash(static_cast<double>(count));
  }
  numbers.resize(before + (out - first));
  return out - first;
}

OARLOCK_CLONED size_t RowEncoder::EncodeWords(const CellSplitter& cells, Batch& batch) const {
  const char* text = cells.text();
  const uint32_t* starts = cells.starts();
  SparseValues* const slots = batch.sparse.data();
  const uint32_t hexadecimal_from = cells.hexadecimal_from();
  for (const Sparse& feature : std::span(sparse_).first(words_)) {
    if (!slots[feature.slot].offsets.empty()) return &feature - sparse_.data();
    const uint32_t start = starts[feature.cell];
    const std::string_view value(text + start, starts[feature.cell + 1] - start - 1);
    if (start < hexadecimal_from && !IsPlainValue(value)) return &feature - sparse_.data();
    std::vector<uint64_t>& keys = slots[feature.slot].keys;
    AddKey(KeyOf(feature.seed, value), keys);
  }
  return words_;
}

template <typename Row>
std::string RowEncoder::WidenAndEncode(const Row& row, Batch& batch) {
  widened_.Clear();
  for (int cell = 0; cell < derived_->first_cell(); ++cell) {
    for (const std::string_view value : row.All(cell)) widened_.Add(value);
    widened_.EndCell();
  }
  std::string reason = derived_->Widen(widened_, keys_);
  return reason.empty() ? EncodeRow(ListRow{widened_}, batch) : reason;
}

template <typename Row>
std::string RowEncoder::EncodeRow(const Row& row, Batch& batch) {
  unfitted_.clear();
  for (SparseValues& member : members_) member = {};
  if (std::string reason = EncodeTargets(row, batch); !reason.empty()) return reason;
  size_t dense_taken = 0;
  size_t sparse_taken = 0;
  if constexpr (std::is_same_v<Row, TextRow>) {
    dense_taken = EncodeCounts(row.cells, batch.dense);
    sparse_taken = EncodeWords(row.cells, batch);
    if (dense_taken == dense_.size() && sparse_taken == sparse_.size() && crosses_.empty() &&
        batch.missing_rows.empty())
      return {};
  }
  const SmallCounts& counts = SquashedCounts();
  for (const Dense& feature : std::span(dense_).subspan(dense_taken)) {
    float squashed = 0;
    if (feature.simple && row.IsSingle(feature.cell) &&
        SquashCount(row.First(feature.cell), counts, squashed)) {
      batch.dense.push_back(squashed);
    } else if (std::string reason = EncodeDense(feature, row.All(feature.cell), batch.dense);
               !reason.empty()) {
      return reason;
    }
  }
  for (const Sparse& feature : std::span(sparse_).subspan(sparse_taken)) {
    SparseValues& out = Slot(feature.slot, batch);
    if (feature.simple && row.IsSingle(feature.cell) && out.offsets.empty() &&
        IsPlainValue(row.First(feature.cell))) {
      AddKey(KeyOf(feature.seed, row.First(feature.cell)), out.keys);
    } else if (std::string reason = EncodeSparse(feature, row.All(feature.cell), out);
               !reason.empty()) {
      return reason;
    }
  }
  std::string reason = crosses_.empty() ? std::string() : EncodeCrosses(batch);
  if (!batch.missing_rows.empty() && reason.empty()) CountMissing(row, batch);
  return reason;
}

template <typename Row>
void RowEncoder::CountMissing(const Row& row, Batch& batch) const {
  const auto count = [&](int cell, size_t feature) {
    const auto is_missing = [&](std::string_view value) {
      if (value.empty()) return true;
      if (value[0] >= '0' && value[0] <= '9') return false;
      return ParseNumber(value, decimal_).kind == Number::kMissing;
    };
    batch.missing_rows[feature] += std::ranges::all_of(row.All(cell), is_missing) ? 1 : 0;
  };
  for (size_t i = 0; i < dense_.size(); ++i) count(dense_[i].cell, i);
  if (batch.missing_rows.size() == dense_.size()) return;
  for (const Sparse& feature : sparse_) {
    if (feature.slot < data_.sparse_size()) count(feature.cell, dense_.size() + feature.slot);
  }
}

template <typename Row>
std::string RowEncoder::EncodeLabels(const Row& row, Batch& batch) {
  batch.labels.resize(batch.labels.size() + labels_.width());
  if (label_cells_.empty()) return {};
  const std::span labels = std::span(batch.labels).last(labels_.width());
  for (size_t i = 0; i < label_cells_.size(); ++i) {
    const Values values = row.All(label_cells_[i]);
    if (values.size() > 1) return Cat("the label has ", values.size(), " values");
    const std::string_view cell = values.empty() ? "" : values[0];
    if (labels_.ParseDigit(cell, labels[i])) continue;
    if (std::string reason = labels_.Parse(cell, i, keys_, labels); !reason.empty()) {
      return label_cells_.size() > 1 ? InColumn(labels_.names()[i], reason) : reason;
    }
  }
  if (std::ranges::all_of(labels, [](float label) { return label == kMissingLabel; }))
    return "every label is empty";
  return {};
}

template <typename Row>
std::string RowEncoder::EncodeTargets(const Row& row, Batch& batch) {
  if (float label = 0; label_cells_.size() == 1 && row.IsSingle(label_cells_[0]) &&
                       labels_.ParseDigit(row.First(label_cells_[0]), label)) {
    batch.labels.push_back(label);
  } else if (std::string reason = EncodeLabels(row, batch);
             !reason.empty() || label_cells_.empty()) {
    return reason;
  }
  if (group_cell_ != kNoCell) {
    const Values values = row.All(group_cell_);
    const std::string_view text = values.empty() ? "" : values[0];
    batch.groups.push_back(Hash64(keys_.Canonical(text).value_or(text)));
  }
  if (!data_.has_weight()) return {};
  return EncodeWeight(weight_cell_ != kNoCell ? row.All(weight_cell_) : Values(), batch);
}

std::string RowEncoder::EncodeWeight(Values values, Batch& batch) const {
  const std::string_view cell = values.empty() ? "" : values[0];
  const auto [kind, weight] = ParseNumber(cell, decimal_);
  if (kind != Number::kFinite && kind != Number::kMissing)
    return NoNumber(data_.weight(), cell, kind);
  if (values.size() > 1 || weight < 0 || weight > std::numeric_limits<float>::max())
    return InColumn(data_.weight(), "the weight ", Quote(cell), " is not one number from 0 up");
  batch.weights.push_back(kind == Number::kMissing ? 1 : static_cast<float>(weight));
  return {};
}

std::optional<size_t> RowEncoder::class_cell() const {
  if (label_cells_.empty() || !IsBinary(data_, 0)) return std::nullopt;
  return label_cells_[0];
}

std::optional<bool> RowEncoder::ClassOf(std::string_view cell) {
  float label = 0;
  if (!labels_.Parse(cell, 0, keys_, {&label, 1}).empty() || label == kMissingLabel)
    return std::nullopt;
  return label > 0;
}

template <typename Feature>
std::string RowEncoder::ReadNumber(const Feature& feature, int cell, std::string_view text,
                                   double& number) const {
  number = std::numeric_limits<double>::quiet_NaN();
  const auto& missing = feature.missing();
  // Those of a time have been applied to the time itself.
  if (!missing.empty() && !IsOfTime(feature) &&
      std::ranges::count(missing, FoldCase(Trim(text))) > 0)
    return {};
  const auto [kind, value] = ParseNumber(text, DecimalAt(cell));
  if (kind == Number::kMissing) return {};
  if (kind != Number::kFinite && kind != Number::kInfinite)
    return NoNumber(SourceOf(feature), text, kind);
  number = value;
  return {};
}

std::string RowEncoder::EncodeDense(const Dense& feature, Values values,
                                    std::vector<float>& numbers) {
  const pb::DenseColumn& column = *feature.column;
  const int size = SizeOf(column);
  if (size > 1 && values.size() == 1) {
    items_.clear();
    const std::string_view text = Unbracketed(Trim(values[0]));
    column.has_split() ? SplitAt(text, column.split(), items_)
                       : SplitNumbers(text, DecimalAt(feature.cell), items_);
    values = items_;
  }
  const bool is_missing =
      values.empty() ||
      (size > 1 && values.size() == 1 && ParseNumber(values[0], decimal_).kind == Number::kMissing);
  if (!is_missing && std::ssize(values) != size) {
    return InColumn(SourceOf(column), "it has ", Count(std::ssize(values), "value"),
                    ", and the feature's size is ", size);
  }
  for (int i = 0; i < size; ++i) {
    double x = 0;
    std::string reason = ReadNumber(column, feature.cell, is_missing ? "" : values[i], x);
    if (!reason.empty()) return reason;
    if (feature.transform == pb::TRANSFORM_PIECEWISE) {
      const auto& boundaries = column.boundaries();
      AppendPiecewise({boundaries.data(), boundaries.data() + boundaries.size()}, x, numbers);
      continue;
    }
    const bool standardizes = feature.transform == pb::TRANSFORM_STANDARDIZE;
    if (standardizes && column.mean().empty()) unfitted_.push_back(x);
    if (std::isinf(x)) {
      numbers.push_back(x > 0 ? kInfinityAsInput : -kInfinityAsInput);
      continue;
    }
    if (standardizes) x = column.mean().empty() ? 0 : (x - column.mean(i)) / column.stddev(i);
    if (std::isnan(x)) x = 0;
    if (feature.transform != pb::TRANSFORM_LOG1P &&
        std::abs(x) > std::numeric_limits<float>::max()) {
      return InColumn(SourceOf(column), Quote(values[i]), " is too large for a 32-bit float");
    }
    // Adding zero turns -0, which only some formats can write, into 0.
    numbers.push_back(feature.transform == pb::TRANSFORM_LOG1P ? Squash(x)
                                                               : static_cast<float>(x) + 0.0F);
  }
  return {};
}

std::string RowEncoder::EncodeSparse(const Sparse& feature, Values values, SparseValues& out) {
  const pb::SparseColumn& column = *feature.column;
  KeyEncoder& keys = IsDerived(feature.cell) ? derived_keys_ : keys_;
  if (!IsBucketed(column)) return keys.Append(column, feature.seed, values, out, feature.ids);
  if (values.size() > 1)
    return InColumn(SourceOf(column), "it has ", values.size(), " values, not 1");
  double x = 0;
  std::string reason = ReadNumber(column, feature.cell, values.empty() ? "" : values[0], x);
  if (column.boundaries().empty()) unfitted_.push_back(x);
  NumberBuffer buffer;
  const int64_t bucket =
      std::ranges::upper_bound(column.boundaries(), x) - column.boundaries().begin();
  out.keys.push_back(KeyOf(feature.seed, std::isnan(x) ? "" : NumberText(bucket, buffer)));
  return reason;
}

std::string RowEncoder::EncodeCrosses(Batch& batch) {
  for (const Cross& cross : crosses_) {
    member_keys_.clear();
    for (const int slot : cross.members) member_keys_.push_back(LastKeys(Slot(slot, batch)));
    std::string reason = keys_.AppendCross(*cross.column, member_keys_, batch.sparse[cross.slot]);
    if (!reason.empty()) return reason;
  }
  return {};
}

}  // namespace oarlock
