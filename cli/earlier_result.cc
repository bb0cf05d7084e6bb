#include "cli/earlier_result.h"

#include <algorithm>
#include <filesystem>
#include <limits>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include "checkpoint/store.h"
#include "data/parquet.h"
#include "inference/known_values.h"
#include "models/conventions.h"

namespace oarlock {
namespace {

using Texts = std::vector<std::string>;
using Type = ResultColumn::Type;

bool IsText(const ResultColumn& column) {
  return column.type == Type::kText || column.type == Type::kBytes;
}

// The cells of the first row, without their quotes. None unless the row ends within `text`.
Texts FirstRow(std::string_view text) {
  Texts cells(1);
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      is_quoted = !is_quoted;
      if (is_quoted && i > 0 && text[i - 1] == '"') cells.back() += c;
    } else if (!is_quoted && c == '\n') {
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

bool IsRowOfAResult(const Texts& cells, const ResultColumns& columns) {
  if (cells.size() != TsvNames(columns).size()) return false;
  auto cell = cells.begin();
  for (const ResultColumn& column : columns) {
    for (size_t i = 0; i < column.width(); ++i, ++cell) {
      if (IsText(column) || *cell == "nan") continue;
      int64_t whole = 0;
      if (column.type == Type::kInteger && !absl::SimpleAtoi(*cell, &whole)) return false;
      if (column.type == Type::kFloat && !IsWrittenAs<float>(*cell)) return false;
      if (column.type == Type::kDouble && !IsWrittenAs<double>(*cell)) return false;
    }
  }
  return true;
}

// The file's own, without those that its folders add.
StatusOr<Texts> ParquetNames(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(const auto file, ParquetFile::Open(storage, path));
  Texts names;
  for (const ParquetColumn& column : file->columns()) names.push_back(column.name);
  while (!names.empty() && IsFolderColumn(names.back(), path)) names.pop_back();
  return names;
}

bool IsInAJobsFolder(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  // Its files lie at most two folders deep.
  fs::path folder = fs::weakly_canonical(path, error);
  for (int depth = 0; depth < 3; ++depth) {
    folder = folder.parent_path();
    if (fs::is_regular_file(folder / "job.used.yaml", error) &&
        fs::is_directory(CheckpointDir(folder), error)) {
      return true;
    }
  }
  return false;
}

}  // namespace

StatusOr<bool> IsEarlierResult(Storage& storage, const std::string& path,
                               const ResultColumns& columns, bool has_header) {
  constexpr int64_t kMostRowBytes = int64_t{16} << 20;
  OARLOCK_ASSIGN(const FileInfo info, storage.Stat(path));
  // A shard or mktemp may have left it so. A job has empty files that it needs, such as its lock.
  if (info.bytes == 0) return !has_header || !IsInAJobsFolder(path);
  OARLOCK_ASSIGN(const auto file, storage.Open(path));
  std::string start(std::min(info.bytes, kMostRowBytes), '\0');
  OARLOCK_ASSIGN(const size_t count, file->ReadAt(0, start));
  start.resize(count);

  const size_t texts = std::ranges::count_if(columns, IsText);
  if (start.starts_with("PAR1")) {
    const StatusOr<Texts> names = ParquetNames(storage, path);
    if (absl::IsInvalidArgument(names.status())) return false;
    OARLOCK_TRY(names.status());
    Texts own;
    for (const ResultColumn& column : columns) own.push_back(column.name);
    return AreOfAResult(*names, own, texts);
  }
  const Texts cells = FirstRow(start);
  // Whole numbers alone could be anybody's.
  const bool has_floats = std::ranges::any_of(columns, [](const ResultColumn& column) {
    return column.type == Type::kFloat || column.type == Type::kDouble;
  });
  return AreOfAResult(cells, TsvNames(columns), texts) ||
         ((has_floats || !has_header) && IsRowOfAResult(cells, columns));
}

}  // namespace oarlock
