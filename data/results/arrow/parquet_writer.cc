#include "data/results/parquet_writer.h"

#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/util/compression.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <cstring>

#include "base/version.h"

namespace oarlock {
namespace {

using parquet::LogicalType;
using parquet::Repetition;
using parquet::schema::GroupNode;
using parquet::schema::NodePtr;
using parquet::schema::PrimitiveNode;
using Type = ResultColumn::Type;

// A file of Storage, as Arrow writes files.
class Sink final : public arrow::io::OutputStream {
 public:
  explicit Sink(std::unique_ptr<FileWriter> file) : file_(std::move(file)) {}

  FileWriter& file() { return *file_; }
  // Storage's own error, whose code Arrow would lose.
  const Status& failure() const { return failure_; }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return offset_; }

  using arrow::io::OutputStream::Write;
  arrow::Status Write(const void* data, int64_t bytes) override {
    if (failure_.ok())
      failure_ = file_->Append({static_cast<const char*>(data), static_cast<size_t>(bytes)});
    offset_ += bytes;
    return failure_.ok() ? arrow::Status::OK() : arrow::Status::IOError(Message(failure_));
  }

 private:
  std::unique_ptr<FileWriter> file_;
  int64_t offset_ = 0;
  Status failure_;
};

NodePtr Leaf(const std::string& name, Type type) {
  parquet::Type::type stored = parquet::Type::BYTE_ARRAY;
  if (type == Type::kFloat) stored = parquet::Type::FLOAT;
  if (type == Type::kDouble) stored = parquet::Type::DOUBLE;
  if (type == Type::kInteger) stored = parquet::Type::INT64;
  return PrimitiveNode::Make(name, Repetition::OPTIONAL,
                             type == Type::kText ? LogicalType::String() : LogicalType::None(),
                             stored);
}

NodePtr Field(const ResultColumn& column) {
  if (column.list_size == 0) return Leaf(column.name, column.type);
  const NodePtr items =
      GroupNode::Make("list", Repetition::REPEATED, {Leaf("element", column.type)});
  return GroupNode::Make(column.name, Repetition::OPTIONAL, {items}, LogicalType::List());
}

class ArrowWriter final : public ResultWriter {
 public:
  ArrowWriter(std::unique_ptr<FileWriter> file, ResultColumns columns)
      : sink_(std::make_shared<Sink>(std::move(file))), columns_(std::move(columns)) {}

  Status Start() try {
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(arrow::system_memory_pool())->disable_dictionary();
    if (arrow::util::Codec::IsAvailable(arrow::Compression::SNAPPY))
      properties.compression(arrow::Compression::SNAPPY);
    parquet::schema::NodeVector fields;
    for (const ResultColumn& column : columns_) {
      fields.push_back(Field(column));
      if (column.type == Type::kText || column.type == Type::kBytes)
        properties.enable_dictionary(column.name);
    }
    const NodePtr schema = GroupNode::Make("schema", Repetition::REQUIRED, fields);
    writer_ = parquet::ParquetFileWriter::Open(sink_, std::static_pointer_cast<GroupNode>(schema),
                                               properties.build());
    return OkStatus();
  } catch (const std::exception& error) {
    return Failure(error);
  }

  Status Add(const ResultRows& rows) override try {
    if (rows.has_numbers.empty()) return OkStatus();
    if (group_ == nullptr || group_bytes_ >= kGroupBytes) {
      group_ = writer_->AppendBufferedRowGroup();
      group_bytes_ = 0;
    }
    for (int i = 0; i < std::ssize(columns_); ++i) {
      std::visit([&](const auto& values) { AddColumn(i, values, rows.has_numbers); },
                 rows.columns[i]);
    }
    return OkStatus();
  } catch (const std::exception& error) {
    return Failure(error);
  }

  Status Finish() override try {
    writer_->Close();
    return sink_->file().Sync();
  } catch (const std::exception& error) {
    return Failure(error);
  }

 private:
  // A row group is held in memory until it is whole.
  static constexpr size_t kGroupBytes = size_t{64} << 20;

  void AddColumn(int index, const ResultRows::Texts& texts, const std::vector<bool>& /*unused*/) {
    std::vector<parquet::ByteArray> values;
    values.reserve(texts.size());
    for (const std::string& text : texts) {
      values.emplace_back(std::string_view(text));
      group_bytes_ += text.size() + sizeof(uint32_t);
    }
    definitions_.assign(texts.size(), 1);
    static_cast<parquet::ByteArrayWriter*>(group_->column(index))
        ->WriteBatch(std::ssize(values), definitions_.data(), nullptr, values.data());
  }

  template <typename Number>
  void AddColumn(int index, const std::vector<Number>& numbers, const std::vector<bool>& present) {
    using Writer = std::conditional_t<
        std::is_integral_v<Number>, parquet::Int64Writer,
        std::conditional_t<sizeof(Number) == 4, parquet::FloatWriter, parquet::DoubleWriter>>;
    auto* const writer = static_cast<Writer*>(group_->column(index));
    const size_t width = columns_[index].width();
    definitions_.clear();
    repetitions_.clear();
    for (const bool is_present : present) {
      repetitions_.push_back(0);
      if (!is_present) {
        definitions_.push_back(0);
        continue;
      }
      definitions_.insert(definitions_.end(), width, writer->descr()->max_definition_level());
      repetitions_.insert(repetitions_.end(), width - 1, 1);
    }
    writer->WriteBatch(std::ssize(definitions_), definitions_.data(), repetitions_.data(),
                       numbers.data());
    group_bytes_ += numbers.size() * sizeof(Number);
  }

  Status Failure(const std::exception& error) const {
    OARLOCK_TRY(sink_->failure());
    return Error(StatusCode::kInternal, "cannot write Parquet: ", Escape(error.what()));
  }

  std::shared_ptr<Sink> sink_;
  ResultColumns columns_;
  std::unique_ptr<parquet::ParquetFileWriter> writer_;
  parquet::RowGroupWriter* group_ = nullptr;
  size_t group_bytes_ = 0;
  std::vector<int16_t> definitions_;
  std::vector<int16_t> repetitions_;
};

StatusOr<std::unique_ptr<ResultWriter>> Create(std::unique_ptr<FileWriter> file,
                                               const ResultColumns& columns) {
  auto writer = std::make_unique<ArrowWriter>(std::move(file), columns);
  OARLOCK_TRY(writer->Start());
  return writer;
}

}  // namespace
}  // namespace oarlock

oarlock::ParquetCreator OarlockParquetWriter(const char* version) {
  return std::strcmp(version, oarlock::kVersion) == 0 ? oarlock::Create : nullptr;
}
