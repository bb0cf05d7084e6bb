#include "data/formats/layout.h"

#include <algorithm>
#include <map>

#include "data/formats/csv/sniffer.h"
#include "data/formats/layout_sources.h"
#include "data/formats/pair_parser.h"
#include "data/formats/tfrecord/frames.h"
#include "data/formats/unicode.h"

namespace oarlock {
namespace {

using Names = std::vector<std::string>;

// Cells for only the wanted columns, each once.
StatusOr<Layout> NamedLayout(Syntax syntax, const pb::DataConfig& data, Labels labels) {
  Names wanted = WantedColumns(data, labels);
  const bool names_are_all = syntax == Syntax::kLibffm && !data.columns().empty();
  if (names_are_all) {
    wanted.insert(wanted.end(), data.columns().begin(), data.columns().end());
    wanted.emplace_back(kPairsLabel);
  }
  for (std::string& name : wanted) name = NameKey(name);
  std::ranges::sort(wanted);
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  OARLOCK_ASSIGN(Layout layout, LayoutOfCells(wanted, data, labels));
  layout.syntax = syntax;
  layout.names = std::move(wanted);
  layout.names_are_all = names_are_all;
  // A typed number's text has a point, whatever the job's other files have.
  if (IsBinary(syntax)) layout.decimal = Decimal::kUnknown;
  return layout;
}

StatusOr<Layout> ParquetLayout(Storage& storage, const std::string& path,
                               const pb::DataConfig& data, Labels labels) {
  OARLOCK_ASSIGN(const std::unique_ptr<ParquetFile> file, ParquetFile::Open(storage, path));
  OARLOCK_ASSIGN(Layout layout, NamedLayout(Syntax::kParquet, data, labels));
  layout.is_direct = false;
  Names keys;
  for (const ParquetColumn& column : file->columns()) keys.push_back(NameKey(column.name));
  for (const std::string& name : layout.names) {
    const StatusOr<int> position = PositionOf(name, keys);
    if (!position.ok()) return Mistake(path, " has ", Message(position.status()));
    const ParquetColumn& column = file->columns()[layout.parquet_columns.emplace_back(*position)];
    if (column.unreadable.empty()) continue;
    return Mistake(path, ": no feature can be made from column ", Quote(column.name), ", of type ",
                   Escape(column.unreadable));
  }
  return layout;
}

StatusOr<std::string> FormatOf(Input& input, const std::string& path, const pb::DataConfig& data,
                               Labels labels) {
  OARLOCK_ASSIGN(std::string binary, BinaryFormat(input, path));
  if (!binary.empty()) return binary;
  OARLOCK_ASSIGN(const Syntax of_job, SyntaxOf(data.format()));
  if (of_job == Syntax::kDelimited && !data.columns().empty()) return data.format();
  OARLOCK_ASSIGN(std::string detected, DetectFormat(input, path));
  if (IsBinary(of_job)) return detected.empty() ? "csv" : detected;
  // Slots, and a table whose header has every column, can stand in for any text format.
  if (detected == "slots") return of_job == Syntax::kDelimited ? detected : data.format();
  if (detected != "csv" || of_job == Syntax::kDelimited) return data.format();
  OARLOCK_ASSIGN(const Head head, Head::Peek(input, path));
  pb::DataConfig headed = data;
  headed.clear_columns();
  return FindDelimitedLayout(head, path, detected, headed, labels).ok() ? detected : data.format();
}

}  // namespace

StatusOr<Layout> FindLayout(Storage& storage, const std::string& path, const pb::DataConfig& data,
                            Labels labels) {
  OARLOCK_ASSIGN(Input input, Input::Open(storage, path));
  OARLOCK_ASSIGN(const std::string format, FormatOf(input, path, data, labels));
  OARLOCK_ASSIGN(const Syntax syntax, SyntaxOf(format));
  if (syntax == Syntax::kParquet) return ParquetLayout(storage, path, data, labels);
  OARLOCK_ASSIGN(Layout layout, NamedLayout(syntax, data, labels));
  if (syntax != Syntax::kTfRecord) {
    OARLOCK_ASSIGN(const Head head, Head::Peek(input, path));
    layout.dialect = {.delimiter = ' ', .quoting = false, .skips_comments = true};
    layout.offset = static_cast<int64_t>(head.start);
    if (syntax == Syntax::kDelimited) {
      OARLOCK_ASSIGN(layout, FindDelimitedLayout(head, path, format, data, labels));
    }
  }

  layout.is_text_file = !IsBinary(syntax);
  layout.is_direct = input.is_direct();
  return layout;
}

StatusOr<std::unique_ptr<ParquetFile>> OpenParquet(Storage& storage, const std::string& path,
                                                   const Layout& layout) {
  OARLOCK_ASSIGN(std::unique_ptr<ParquetFile> file, ParquetFile::Open(storage, path));
  for (size_t i = 0; i < layout.names.size(); ++i) {
    const size_t column = layout.parquet_columns[i];
    if (column >= file->columns().size() ||
        NameKey(file->columns()[column].name) != layout.names[i])
      return Mistake(path, " has changed while it was read");
  }
  return file;
}

StatusOr<std::unique_ptr<RecordSource>> RecordsOf(Input input, const std::string& path,
                                                  const Layout& layout) {
  if (layout.syntax == Syntax::kTfRecord) return ReadTfRecords(std::move(input), path);
  OARLOCK_TRY(input.Skip(layout.offset));
  return std::make_unique<RecordScanner>(std::move(input), path, layout.dialect, layout.offset,
                                         layout.line);
}

StatusOr<std::unique_ptr<RecordSource>> OpenRecords(Storage& storage, const std::string& path,
                                                    const Layout& layout) {
  if (layout.syntax == Syntax::kParquet) {
    OARLOCK_ASSIGN(const std::unique_ptr<ParquetFile> file, OpenParquet(storage, path, layout));
    return file->Read(layout.parquet_columns);
  }
  OARLOCK_ASSIGN(Input input, Input::Open(storage, path));
  return RecordsOf(std::move(input), path, layout);
}

}  // namespace oarlock
