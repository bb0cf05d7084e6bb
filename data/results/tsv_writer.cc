#include <limits>

#include <absl/strings/str_format.h>

#include "data/results/cell_escape.h"
#include "data/results/result_writer.h"

namespace oarlock {
namespace {

void AppendCell(const std::string& value, std::string& line) {
  const std::string text = EscapeCell(value);
  if (text.find_first_of("\t\n\r\"") == std::string::npos) {
    line += text;
    return;
  }
  line += '"';
  for (const char c : text) line.append(c == '"' ? 2 : 1, c);
  line += '"';
}

template <typename Number>
void AppendCell(Number number, std::string& line) {
  if constexpr (std::is_integral_v<Number>) {
    absl::StrAppend(&line, number);
  } else {
    absl::StrAppendFormat(&line, "%#.*g", std::numeric_limits<Number>::max_digits10, number);
  }
}

class TsvWriter final : public ResultWriter {
 public:
  TsvWriter(std::unique_ptr<FileWriter> file, ResultColumns columns, bool has_header)
      : file_(std::move(file)), columns_(std::move(columns)) {
    if (!has_header) return;
    for (const std::string& name : TsvNames(columns_)) {
      AppendCell(name, lines_);
      lines_ += '\t';
    }
    lines_.back() = '\n';
  }

  Status Add(const ResultRows& rows) override {
    size_t rows_with_numbers = 0;
    for (size_t row = 0; row < rows.has_numbers.size(); ++row) {
      for (size_t i = 0; i < columns_.size(); ++i) {
        const auto append = [&]<typename Value>(const std::vector<Value>& values) {
          if constexpr (std::is_same_v<Value, std::string>) {
            AppendCell(values[row], lines_);
            lines_ += '\t';
          } else {
            const size_t width = columns_[i].width();
            AppendNumbers(rows.has_numbers[row] ? &values[rows_with_numbers * width] : nullptr,
                          width);
          }
        };
        std::visit(append, rows.columns[i]);
      }
      lines_.back() = '\n';
      rows_with_numbers += rows.has_numbers[row] ? 1 : 0;
    }
    return Flush();
  }

  Status Finish() override {
    OARLOCK_TRY(Flush());
    return file_->Sync();
  }

 private:
  // `numbers` is null if they are missing.
  template <typename Number>
  void AppendNumbers(const Number* numbers, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      if (numbers != nullptr) AppendCell(numbers[i], lines_);
      lines_ += numbers != nullptr ? "\t" : "nan\t";
    }
  }

  Status Flush() {
    OARLOCK_TRY(file_->Append(lines_));
    lines_.clear();
    return OkStatus();
  }

  std::unique_ptr<FileWriter> file_;
  ResultColumns columns_;
  std::string lines_;
};

}  // namespace

std::vector<std::string> TsvNames(const ResultColumns& columns) {
  std::vector<std::string> names;
  for (const ResultColumn& column : columns) {
    if (column.list_size == 0) names.push_back(column.name);
    for (size_t i = 0; i < column.list_size; ++i) names.push_back(Cat(column.name, ".", i));
  }
  return names;
}

std::unique_ptr<ResultWriter> WriteTsv(std::unique_ptr<FileWriter> file, ResultColumns columns,
                                       bool has_header) {
  return std::make_unique<TsvWriter>(std::move(file), std::move(columns), has_header);
}

}  // namespace oarlock
