#include "data/formats/parquet/arrow/column_cursor.h"

#include <arrow/memory_pool.h>
#include <arrow/type_traits.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "data/formats/parquet/arrow/value_text.h"

namespace oarlock {
namespace {

using parquet::arrow::SchemaField;

// A column is a run of entries, each with two levels. The definition level tells a value from a
// null and from an empty list. A repetition level of 0 starts a row.
template <typename Stored, typename Text>
class TypedCursor final : public ColumnCursor {
 public:
  TypedCursor(const SchemaField& leaf, Text text)
      : column_(leaf.column_index), levels_(leaf.level_info), text_(std::move(text)) {}

  void Start(parquet::RowGroupReader& group) override {
    std::unique_ptr<parquet::PageReader> pages = group.GetColumnPageReader(column_);
    // Arrow writes empty pages, and its column reader takes one for the end.
    pages->set_data_page_filter([](const auto& page) { return page.num_values == 0; });
    reader_ = std::static_pointer_cast<parquet::TypedColumnReader<Stored>>(
        parquet::ColumnReader::Make(group.metadata()->schema()->Column(column_), std::move(pages),
                                    arrow::system_memory_pool()));
  }

  void AddCells(std::span<PackedRow> rows) override {
    while (!rows.empty()) {
      if (!HasEntry()) throw parquet::ParquetException("It has fewer rows than the footer says");
      const size_t count = levels_.rep_level == 0 ? AddValues(rows) : AddList(rows.front());
      rows = rows.subspan(count);
    }
  }

  void Finish() override {
    if (HasEntry()) throw parquet::ParquetException("It has more rows than the footer says");
    reader_.reset();
  }

 private:
  using Value = typename Stored::c_type;
  static constexpr int kEntries = 1024;
  static constexpr int kAhead = 64;

  bool HasEntry() { return entry_ < entries_ || Decode(); }

  // Strings point into the page, which lasts until the next call.
  bool Decode() {
    int64_t values = 0;
    entries_ = reader_->ReadBatch(kEntries, definitions_.data(), repetitions_.data(),
                                  values_.data(), &values);
    entry_ = value_ = 0;
    if (values !=
        std::count(definitions_.begin(), definitions_.begin() + entries_, levels_.def_level)) {
      throw parquet::ParquetException("A page has fewer values than its header says");
    }
    return entries_ > 0;
  }

  // These two return the number of rows that they did.
  size_t AddValues(std::span<PackedRow> rows) {
    const size_t count = std::min<size_t>(rows.size(), entries_ - entry_);
    // Copies, since to the compiler any byte that is written could be a member.
    const Value* value = values_.data() + value_;
    const int16_t* definition = definitions_.data() + entry_;
    const int16_t defined = levels_.def_level;
    for (PackedRow& row : rows.first(count)) {
      // A large dictionary is not in the processor's cache.
      if constexpr (std::is_same_v<Value, parquet::ByteArray>)
        __builtin_prefetch(value[kAhead].ptr);
      row.Add<kIsPadded<Text>>(*definition++ == defined ? text_(*value++) : std::string_view());
    }
    value_ = value - values_.data();
    entry_ += count;
    return count;
  }

  size_t AddList(PackedRow& row) {
    if (repetitions_[entry_] != 0) throw parquet::ParquetException("A list has no start");
    const size_t place = row.BeginList();
    uint32_t count = 0;
    if (definitions_[entry_] < levels_.repeated_ancestor_def_level) {
      ++entry_;
    } else {
      do {
        count += AddValues({&row, 1});
      } while (HasEntry() && repetitions_[entry_] != 0);
    }
    row.EndList(place, count);
    return 1;
  }

  int column_;
  parquet::internal::LevelInfo levels_;
  Text text_;
  std::shared_ptr<parquet::TypedColumnReader<Stored>> reader_;
  int64_t entries_ = 0;
  int64_t entry_ = 0;
  int64_t value_ = 0;
  std::array<int16_t, kEntries> definitions_ = {};  // A column with no nulls leaves them zero.
  std::array<int16_t, kEntries> repetitions_ = {};
  std::array<Value, kEntries + kAhead> values_ = {};
};

class RepeatingCursor final : public ColumnCursor {
 public:
  explicit RepeatingCursor(std::string value) : value_(std::move(value)) {}

  void AddCells(std::span<PackedRow> rows) override {
    for (PackedRow& row : rows) row.Add(value_);
  }

 private:
  std::string value_;
};

class EntriesCursor final : public ColumnCursor {
 public:
  EntriesCursor(std::unique_ptr<ColumnCursor> keys, std::unique_ptr<ColumnCursor> values)
      : keys_(std::move(keys)), values_(std::move(values)) {}

  void Start(parquet::RowGroupReader& group) override {
    keys_->Start(group);
    values_->Start(group);
  }

  void AddCells(std::span<PackedRow> rows) override {
    for (PackedRow& row : rows) {
      ReadLists(row);
      const size_t count = lists_.count(1);
      if (lists_.count(0) != 0 && lists_.count(0) != count)
        throw parquet::ParquetException("A vector has not as many indices as values");
      const size_t place = row.BeginList();
      for (size_t i = 0; i < count; ++i) {
        NumberBuffer buffer;
        entry_ = lists_.count(0) == 0 ? NumberText(i, buffer) : lists_.value(0, i);
        row.Add(entry_.append(1, kMapMark).append(lists_.value(1, i)));
      }
      row.EndList(place, static_cast<uint32_t>(count));
    }
  }

  void Finish() override {
    keys_->Finish();
    values_->Finish();
  }

 private:
  void ReadLists(const PackedRow& row) try {
    both_.Clear();
    keys_->AddCells({&both_, 1});
    values_->AddCells({&both_, 1});
    packed::Unpack(both_.bytes(), lists_);
  } catch (const PackedRow::TooLong&) {
    throw PackedRow::TooLong(&row);
  }

  std::unique_ptr<ColumnCursor> keys_;
  std::unique_ptr<ColumnCursor> values_;
  PackedRow both_;
  Cells lists_;
  std::string entry_;
};

// Makes a cursor if the column is stored as one of the types that its text can take.
struct Maker {
  const SchemaField& leaf;
  parquet::Type::type stored;

  template <typename Stored, typename... Others, typename Text>
  std::unique_ptr<ColumnCursor> From(Text text) const {
    if (stored == Stored::type_num) {
      return std::make_unique<TypedCursor<Stored, Text>>(leaf, std::move(text));
    }
    if constexpr (sizeof...(Others) > 0) return From<Others...>(std::move(text));
    return nullptr;
  }
};

}  // namespace

std::unique_ptr<ColumnCursor> ColumnCursor::Repeating(std::string value) {
  return std::make_unique<RepeatingCursor>(std::move(value));
}

std::unique_ptr<ColumnCursor> ColumnCursor::Entries(std::unique_ptr<ColumnCursor> keys,
                                                    std::unique_ptr<ColumnCursor> values) {
  return std::make_unique<EntriesCursor>(std::move(keys), std::move(values));
}

std::unique_ptr<ColumnCursor> ColumnCursor::Of(const SchemaField& leaf,
                                               const parquet::ColumnDescriptor& stored) {
  using Int32 = parquet::Int32Type;
  using Int64 = parquet::Int64Type;
  using Bytes = parquet::ByteArrayType;
  using Fixed = parquet::FLBAType;
  const Maker make = {leaf, stored.physical_type()};
  const arrow::DataType& type = *leaf.field->type();
  if (stored.logical_type()->is_UUID()) return make.From<Fixed>(UuidText());
  if (arrow::is_decimal(type.id())) {
    return make.From<Int32, Int64, Bytes, Fixed>(
        DecimalText(stored.type_scale(), stored.type_length()));
  }
  switch (type.id()) {
    case arrow::Type::BOOL:
      return make.From<parquet::BooleanType>(BooleanText());
    case arrow::Type::NA:
    case arrow::Type::INT8:
    case arrow::Type::INT16:
    case arrow::Type::INT32:
    case arrow::Type::INT64:
      return make.From<Int32, Int64>(IntegerText<int64_t>());
    case arrow::Type::UINT8:
    case arrow::Type::UINT16:
    case arrow::Type::UINT32:
      return make.From<Int32>(IntegerText<uint32_t>());
    case arrow::Type::UINT64:
      return make.From<Int64>(IntegerText<uint64_t>());
    case arrow::Type::HALF_FLOAT:
      return make.From<Fixed>(HalfText());
    case arrow::Type::FLOAT:
      return make.From<parquet::FloatType>(FloatText<float>());
    case arrow::Type::DOUBLE:
      return make.From<parquet::DoubleType>(FloatText<double>());
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
    case arrow::Type::FIXED_SIZE_BINARY:
      return make.From<Bytes, Fixed>(BytesText(stored.type_length()));
    case arrow::Type::DATE32:
      return make.From<Int32>(TimeText<arrow::Date32Type>(type));
    case arrow::Type::TIME32:
      return make.From<Int32>(TimeText<arrow::Time32Type>(type));
    case arrow::Type::TIME64:
      return make.From<Int64>(TimeText<arrow::Time64Type>(type));
    case arrow::Type::TIMESTAMP:
      return make.From<Int64, parquet::Int96Type>(TimeText<arrow::TimestampType>(type));
    default:
      return nullptr;
  }
}

}  // namespace oarlock
