#include "data/formats/csv/csv.h"

#include "data/formats/csv/delimited_reader.h"
#include "data/formats/csv/guess_names.h"
#include "data/formats/csv/sniffer.h"

namespace oarlock {
namespace {

// It recognizes nothing, as it is the default.
class Csv final : public DataFormat {
 public:
  Csv() : DataFormat({.name = "csv", .has_schema = true, .has_dialects = true}) {}

  // A table does, if its header has every column.
  bool StandsInFor(const FormatTraits& of_job, FileStart& file, const pb::DataConfig& data,
                   Labels labels) const override {
    return !of_job.has_schema && SniffLayout(file, {.quoting = data.quoting()}, data, labels).ok();
  }

  StatusOr<Layout> FindLayout(FileStart& file, const pb::DataConfig& data,
                              Labels labels) const override {
    return SniffLayout(
        file,
        {.quoting = data.quoting(), .columns = {data.columns().begin(), data.columns().end()}},
        data, labels);
  }

  StatusOr<Schema> FindSchema(FileStart& file) const override {
    OARLOCK_ASSIGN(const Head head, Head::Peek(file.input, file.path));
    const TableHints hints = GuessNames(head);
    OARLOCK_ASSIGN(Schema schema, SniffSchema(file, hints));
    schema.is_headerless = !hints.columns.empty();
    return schema;
  }

  std::unique_ptr<CellReader> NewCellReader(const Layout& layout) const override {
    return std::make_unique<DelimitedReader>(layout);
  }
};

}  // namespace

const DataFormat& CsvFormat() {
  static const auto* const format = new Csv;
  return *format;
}

}  // namespace oarlock
