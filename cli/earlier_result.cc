#include "cli/earlier_result.h"

#include <algorithm>
#include <limits>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include "base/path.h"
#include "checkpoint/store.h"
#include "data/formats/parquet/parquet_file.h"
#include "inference/known_values.h"
#include "models/conventions.h"
#include "runtime/job_folder.h"

namespace oarlock {
namespace {

using Texts = std::vector<std::string>;
using Type = ResultColumn::Type;

bool IsText(const ResultColumn& column) {
  return column.type == Type::kText || column.type == Type::kBytes;
}

// Takes the first row off `text`, and gives its cells without their quotes. None unless the row
// ends within `text`.
Texts TakeRow(std::string_view& text) {
  Texts cells(1);
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      is_quoted = !is_quoted;
      if (is_quoted && i > 0 && text[i - 1] == '"') cells.back() += c;
    } else if (!is_quoted && c == '\n') {
      text.remove_prefix(i + 1);
      return cells;
    } else if (!is_quoted && c == '\t') {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  return {};
}

bool AreOfEmbeddings(const Texts& names) {
  for (size_t i = 1; i < names.size(); ++i) {
    if (names[i] != Cat("v", i - 1)) return false;
  }
  return names.size() > 1 && names[0] == "id";
}

// `own` are the new result's names, of which the first `texts` are of kept columns.
bool AreOfAResult(const Texts& names, const Texts& own, size_t texts) {
  if (names.empty()) return false;
  if (AreOfEmbeddings(own)) return AreOfEmbeddings(names);
  const std::span outputs = std::span(own).subspan(texts);
  return names.back().substr(0, names.back().find('.')) == kPredictionFetch ||
         (names.size() >= outputs.size() &&
          std::ranges::equal(std::span(names).last(outputs.size()), outputs));
}

template <typename Number>
bool IsWrittenAs(const std::string& cell) {
  double number = 0;
  return absl::SimpleAtod(cell, &number) &&
         cell == absl::StrFormat("%#.*g", std::numeric_limits<Number>::max_digits10,
                                 static_cast<Number>(number));
}

bool IsCellOf(Type type, const std::string& cell) {
  if (cell == "nan") return true;
  if (int64_t whole = 0; type == Type::kInteger) return absl::SimpleAtoi(cell, &whole);
  return type == Type::kFloat ? IsWrittenAs<float>(cell) : IsWrittenAs<double>(cell);
}

bool IsRowOfAResult(const Texts& cells, const ResultColumns& columns) {
  if (cells.size() != TsvNames(columns).size()) return false;
  auto cell = cells.begin();
  for (const ResultColumn& column : columns) {
    for (size_t i = 0; i < column.width(); ++i, ++cell) {
      if (!IsText(column) && !IsCellOf(column.type, *cell)) return false;
    }
  }
  return true;
}

// Other programs drop the zeros at a number's end, which one row in ten has.
bool RowsEndIn(Type type, std::string_view rows) {
  constexpr int kRows = 200;
  for (int row = 0; row < kRows; ++row) {
    const Texts cells = TakeRow(rows);
    if (cells.empty()) break;
    if (!IsCellOf(type, cells.back())) return false;
  }
  return true;
}

bool Has(const Texts& names, const std::string& name) {
  return std::ranges::count(names, FoldCase(name),
                            [](const auto& each) { return FoldCase(each); }) > 0;
}

// A run with a wider --keep leaves columns of the model too. `is_written_as_result` tells them from
// another program's, but not from scores that were pasted beside the training rows.
bool IsModelData(const Texts& names, const Texts& own, const ModelColumns& model,
                 bool is_written_as_result) {
  const auto is_there = [&](const std::string& name) { return Has(names, name); };
  const auto is_lost = [&](const std::string& name) { return is_there(name) && !Has(own, name); };
  if (std::ranges::none_of(model.labels, is_lost) && std::ranges::none_of(model.features, is_lost))
    return false;
  return !is_written_as_result || (std::ranges::any_of(model.labels, is_there) &&
                                   std::ranges::all_of(model.features, is_there));
}

StatusOr<Occupant> ParquetOccupant(Storage& storage, const std::string& path,
                                   const ResultColumns& columns, const ModelColumns& model) {
  const auto file = ParquetFile::Open(storage, path);
  if (absl::IsInvalidArgument(file.status())) return Occupant::kOther;
  OARLOCK_TRY(file.status());
  std::span found((*file)->columns());
  // Those that its folders add are not its own.
  while (!found.empty() && IsFolderColumn(found.back().name, path))
    found = found.first(found.size() - 1);
  Texts names;
  bool has_typed_input = false;  // Kept columns are written as text.
  for (const ParquetColumn& column : found) {
    names.push_back(column.name);
    has_typed_input |= (column.is_number || column.is_list) &&
                       (Has(model.labels, column.name) || Has(model.features, column.name));
  }
  Texts own;
  for (const ResultColumn& column : columns) own.push_back(column.name);
  if (!AreOfAResult(names, own, std::ranges::count_if(columns, IsText))) return Occupant::kOther;
  if (IsModelData(names, own, model, !has_typed_input)) return Occupant::kModelData;
  return (*file)->rows() > 0 ? Occupant::kResult : Occupant::kEmptyResult;
}

// `text` is the start of the file.
Occupant TsvOccupant(std::string_view text, const ResultColumns& columns, bool has_header,
                     const ModelColumns& model) {
  const Texts cells = TakeRow(text);
  const Texts own = TsvNames(columns);
  if (AreOfAResult(cells, own, std::ranges::count_if(columns, IsText))) {
    const Type last = cells.back() == own.back() ? columns.back().type : Type::kFloat;
    if (IsModelData(cells, own, model, RowsEndIn(last, text))) return Occupant::kModelData;
    return text.empty() ? Occupant::kEmptyResult : Occupant::kResult;
  }
  // Whole numbers alone could be anybody's.
  const bool has_floats = std::ranges::any_of(columns, [](const ResultColumn& column) {
    return column.type == Type::kFloat || column.type == Type::kDouble;
  });
  return (has_floats || !has_header) && IsRowOfAResult(cells, columns) ? Occupant::kResult
                                                                       : Occupant::kOther;
}

bool IsInAJobsFolder(Storage& storage, const std::string& path) {
  // Its files lie at most two folders deep.
  std::string folder = storage.Resolve(path).value_or(path);
  for (int depth = 0; depth < 3; ++depth) {
    folder = FolderOf(folder);
    if (storage.IsFile(UsedJobPath(folder)) && storage.IsFolder(CheckpointDir(folder))) return true;
  }
  return false;
}

}  // namespace

StatusOr<Occupant> OccupantOf(Storage& storage, const std::string& path,
                              const ResultColumns& columns, bool has_header,
                              const ModelColumns& model) {
  constexpr int64_t kMostRowBytes = int64_t{16} << 20;
  OARLOCK_ASSIGN(const FileInfo info, storage.Stat(path));
  // An empty share of the input, or mktemp, may have left it so. A job has empty files that it
  // needs, such as its lock.
  if (info.bytes == 0)
    return has_header && IsInAJobsFolder(storage, path) ? Occupant::kOther : Occupant::kEmptyResult;
  OARLOCK_ASSIGN(const auto file, storage.Open(path));
  std::string start(std::min(info.bytes, kMostRowBytes), '\0');
  OARLOCK_ASSIGN(const size_t count, file->ReadAt(0, start));
  start.resize(count);
  if (start.starts_with("PAR1")) return ParquetOccupant(storage, path, columns, model);
  return TsvOccupant(start, columns, has_header, model);
}

}  // namespace oarlock
