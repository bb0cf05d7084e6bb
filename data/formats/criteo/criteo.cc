#include "data/formats/criteo/criteo.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "data/formats/csv/delimited_reader.h"
#include "data/formats/csv/sniffer.h"

namespace oarlock {
namespace {

using Names = std::vector<std::string>;

constexpr int kDenseColumns = 13;
constexpr int kSparseColumns = 26;

Names Columns() {
  Names names = {"label"};
  for (int i = 1; i <= kDenseColumns; ++i) names.push_back(Cat("i", i));
  for (int i = 1; i <= kSparseColumns; ++i) names.push_back(Cat("c", i));
  return names;
}

Names FoldedCells(std::string_view line) {
  Names cells = absl::StrSplit(AbslView(line), '\t');
  for (std::string& cell : cells) cell = FoldCase(Trim(cell));
  return cells;
}

class Criteo final : public DataFormat {
 public:
  Criteo()
      : DataFormat({.name = "criteo",
                    .has_schema = true,
                    .label = "label",
                    .columns = Columns(),
                    .dense_columns = kDenseColumns,
                    .delimiter = "\t"}) {}

  bool Recognizes(std::span<const std::string_view> lines) const override {
    const Names& columns = traits().columns;
    const auto is_row = [&](std::string_view line) {
      const Names row = FoldedCells(line);
      const std::string_view label = CanonicalText(row[0]);
      return row.size() == columns.size() && (label == "0" || label == "1" || label == "-1");
    };
    const auto is_name = [](const std::string& cell) { return absl::ascii_isalpha(cell[0]); };
    const Names first = FoldedCells(lines[0]);
    const bool has_other_names =
        first.size() == columns.size() && std::ranges::all_of(first, is_name) && first != columns;
    return 2 * std::ranges::count_if(lines, is_row) >= std::ssize(lines) && !has_other_names;
  }

  StatusOr<Layout> FindLayout(FileStart& file, const pb::DataConfig& data,
                              Labels labels) const override {
    Names columns(data.columns().begin(), data.columns().end());
    return SniffLayout(file,
                       {.quoting = false, .columns = columns.empty() ? traits().columns : columns},
                       data, labels);
  }

  StatusOr<Schema> FindSchema(FileStart& file) const override {
    const Names& columns = traits().columns;
    OARLOCK_ASSIGN(Schema schema,
                   SniffSchema(file, {{Delimiter(traits().delimiter)}, false, columns, columns}));
    for (std::string& name : schema.names) name = FoldCase(name);
    return schema;
  }

  std::unique_ptr<CellReader> NewCellReader(const Layout& layout) const override {
    return std::make_unique<DelimitedReader>(layout);
  }
};

}  // namespace

const DataFormat& CriteoFormat() {
  static const auto* const format = new Criteo;
  return *format;
}

}  // namespace oarlock
