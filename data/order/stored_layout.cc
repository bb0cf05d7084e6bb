#include "data/order/stored_layout.h"

#include "data/formats/format_table.h"

namespace oarlock {

pb::FileLayout StoreLayout(const Layout& layout) {
  pb::FileLayout stored;
  stored.set_format(layout.format->traits().name);
  // A file that never showed its encoding reads the same in either.
  const bool is_open = layout.encoding == Encoding::kAuto;
  stored.set_encoding(static_cast<int32_t>(is_open ? Encoding::kUtf8 : layout.encoding));
  stored.set_decimal(static_cast<int32_t>(layout.decimal));
  stored.set_date_order(static_cast<int32_t>(layout.date_order));
  stored.set_delimiter(std::string(layout.dialect.delimiter.text()));
  stored.set_quoting(layout.dialect.quoting);
  stored.set_skips_empty_rows(layout.dialect.skips_empty_rows);
  stored.set_skips_comments(layout.dialect.skips_comments);
  stored.set_is_direct(layout.is_direct);
  stored.set_encoding_line(layout.encoding_line);
  stored.set_offset(layout.offset);
  stored.set_line(layout.line);
  stored.set_cells(layout.cells);
  stored.set_least_cells(layout.least_cells);
  stored.set_most_cells(layout.most_cells);
  stored.set_names_are_all(layout.names_are_all);
  stored.mutable_positions()->Add(layout.positions.begin(), layout.positions.end());
  stored.mutable_names()->Add(layout.names.begin(), layout.names.end());
  stored.mutable_file_columns()->Add(layout.file_columns.begin(), layout.file_columns.end());
  for (const auto& [cell, value] : layout.folder_values) {
    stored.add_folder_cells(cell);
    stored.add_folder_values(value);
  }
  return stored;
}

StatusOr<Layout> LoadLayout(const pb::FileLayout& stored) {
  OARLOCK_ASSIGN(const DataFormat* format, FormatNamed(stored.format()));
  std::map<int, std::string> folder_values;
  for (int i = 0; i < std::min(stored.folder_cells_size(), stored.folder_values_size()); ++i)
    folder_values[stored.folder_cells(i)] = stored.folder_values(i);
  return Layout{.format = format,
                .labels = Labels::kRequired,
                .is_text_file = format->traits().is_text,
                .is_direct = stored.is_direct(),
                .encoding = static_cast<Encoding>(stored.encoding()),
                .encoding_line = stored.encoding_line(),
                .dialect = {Delimiter(stored.delimiter()), stored.quoting(),
                            stored.skips_empty_rows(), stored.skips_comments()},
                .decimal = static_cast<Decimal>(stored.decimal()),
                .date_order = static_cast<DateOrder>(stored.date_order()),
                .offset = stored.offset(),
                .line = stored.line(),
                .cells = stored.cells(),
                .least_cells = stored.least_cells(),
                .most_cells = stored.most_cells(),
                .positions = {stored.positions().begin(), stored.positions().end()},
                .names = {stored.names().begin(), stored.names().end()},
                .file_columns = {stored.file_columns().begin(), stored.file_columns().end()},
                .names_are_all = stored.names_are_all(),
                .folder_values = std::move(folder_values)};
}

}  // namespace oarlock
