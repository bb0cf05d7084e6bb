#include "job/column_sample.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "data/formats/columns.h"
#include "job/job_files.h"

namespace oarlock {
namespace {

constexpr int64_t kMostRows = 10'000;

Status AddFile(Storage& storage, const std::string& path, pb::DataConfig data, int64_t files,
               ColumnSample& all) {
  constexpr int64_t kBytes = int64_t{16} << 20;
  // The first rows may leave open what the whole sample decides, and one of the marks reads any.
  StatusOr<Layout> layout = FindLayout(storage, path, data, Labels::kRequired);
  for (const char* mark : {".", ","}) {
    if (!absl::IsInvalidArgument(layout.status())) break;
    data.set_decimal(mark);
    layout = FindLayout(storage, path, data, Labels::kRequired);
  }
  OARLOCK_TRY(layout.status());
  if (layout->positions.empty()) return OkStatus();
  OARLOCK_ASSIGN(Sample sample,
                 SampleAcrossFile(storage, path, *layout,
                                  {kMostRows / files, 2 * kBytes / files, kBytes / files}));
  for (const auto& [name, cell] : CellsOfWanted(data, *layout)) {
    std::vector<SampleCell>& column = all.columns[name];
    for (const SampleRow& row : sample.rows) column.push_back(row[cell]);
  }
  all.rows += sample.rows.size();
  all.is_whole &= sample.is_counted && sample.file_rows == std::ssize(sample.rows);
  const bool has_locale = layout->format->traits().has_dialects;
  all.has_locale |= has_locale;
  all.has_other_delimiter |= has_locale && layout->dialect.delimiter != ',';
  return OkStatus();
}

}  // namespace

const std::vector<SampleCell>& ColumnSample::Of(const std::string& name) const {
  static const auto* const none = new std::vector<SampleCell>;
  const auto found = columns.find(name);
  return found == columns.end() ? *none : found->second;
}

void ColumnSample::AddSideTable(const pb::Join& join, const SideTable& table) {
  const size_t one_in = table.rows() / kMostRows + 1;
  Cells cells;
  table.ForEach([&](std::string_view key, std::string_view row) {
    if (Hash64(key) % one_in != 0 || !packed::Unpack(row, cells)) return;
    for (int i = 0; i < join.take_size(); ++i) {
      const std::span values = cells.values(i);
      SampleCell& cell = columns[join.prefix() + join.take(i)].emplace_back();
      if (values.size() != 1 || !values[0].empty()) cell.assign(values.begin(), values.end());
    }
  });
}

StatusOr<ColumnSample> SampleColumns(Storage& storage, const JobContext& context,
                                     const pb::DataConfig& data) {
  constexpr int64_t kMostFiles = 8;
  const StatusOr<Paths> paths = JobFiles(data, context.job_dir).First();
  OARLOCK_TRY(IsTransient(paths.status()) ? paths.status() : OkStatus());
  const int64_t count = paths.ok() ? std::ssize(*paths) : 0;
  const int64_t files = std::min(count, kMostFiles);
  ColumnSample sample{.is_whole = files == count};
  for (int64_t i = 0; i < files; ++i) {
    const Status added = AddFile(storage, (*paths)[i * count / files], data, files, sample);
    OARLOCK_TRY(IsTransient(added) ? added : OkStatus());
    sample.is_whole &= added.ok();
  }
  return sample;
}

}  // namespace oarlock
