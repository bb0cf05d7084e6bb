#include "job/column_checks.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_format.h>

#include "data/features/label.h"
#include "data/formats/columns.h"
#include "data/guesses/lists.h"
#include "data/guesses/values.h"
#include "metrics/column_statistics.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Column = std::vector<SampleCell>;

constexpr std::string_view kOnPurpose =
    ". If each value is meant as a category, give it as_text: true";

size_t DistinctCells(const Column& cells) {
  absl::flat_hash_set<std::string> distinct;
  for (const SampleCell& cell : cells) {
    if (!cell.empty()) distinct.insert(cell[0]);
  }
  return distinct.size();
}

Status CheckCategory(const pb::DataConfig& data, const Column& cells,
                     const pb::SparseColumn& feature) {
  constexpr size_t kLeastTimes = 1000;
  const std::string& name = SourceOf(feature);
  if (feature.as_text() || feature.weighted()) return OkStatus();
  if (const std::string id = FirstRoundedId(cells); !id.empty() && data.key_version() > 1)
    return Mistake(InColumn(name, Quote(id), kRoundedId));
  if (const TimeReading times = ReadTimes(cells, DateOrderOf(data));
      DistinctCells(cells) >= kLeastTimes && (times.is_of_dates() || times.is_of_clocks())) {
    return Mistake(InColumn(name,
                            "it holds times, which would be thousands of categories that never ",
                            "come again. Give it a part, such as part: hour", kOnPurpose));
  }
  if (!AreManyMeasurements(cells, feature.split())) return OkStatus();
  return Mistake(InColumn(name, "it holds measurements, which would be thousands of categories. ",
                          "List it in data.dense, or give it buckets", kOnPurpose));
}

Status CheckTimes(const pb::DataConfig& data, const Column& cells, const InputColumn& column) {
  const std::string& name = *column.name;
  if (const std::string hour = FirstRunTogetherHour(cells); !hour.empty()) {
    return Mistake(InColumn(name, Quote(hour),
                            " may be a date and an hour, or Unix seconds. Write ",
                            "it as YYYY-MM-DD hh:mm"));
  }
  if (const std::string rounded = FirstRoundedId(cells); !rounded.empty())
    return Mistake(InColumn(name, Quote(rounded), " is a time that a spreadsheet has rounded"));
  const TimeReading times = ReadTimes(cells, DateOrderOf(data));
  const bool takes_part = column.dense != nullptr
                              ? column.dense->has_part()
                              : column.sparse != nullptr && column.sparse->has_part();
  if (takes_part && 2 * times.small_counts > times.written + times.doubtful) {
    return Mistake(
        InColumn(name, "its numbers are too small for Unix seconds. If they are a ",
                 "spreadsheet's days, or dates such as YYMMDDhh, write them as YYYY-MM-DD hh:mm"));
  }
  // A row whose data.eval_time cannot be read is not bad, so nothing else would tell of it.
  if (column.name != &data.eval_time() || times.has_few_bad_rows()) return OkStatus();
  return Mistake("data.eval_time: ",
                 InColumn(name, Quote(cells[times.bad_rows[0]][0]), " is not a time"));
}

Status CheckNumbers(const pb::DataConfig& data, const Column& cells, const InputColumn& column) {
  if (!ReadTimes(cells, DateOrderOf(data)).is_of_dates()) return OkStatus();
  return Mistake(InColumn(*column.name,
                          "it holds times. Give the feature a part, such as part: unix, ",
                          "or another column of times as since"));
}

// Of the first label, if it is binary.
Classes ClassesOf(const ColumnSample& sample, const pb::DataConfig& data) {
  KeyEncoder keys = KeyEncoder::OfDecoded(data);
  const LabelParser labels(data, {.labels = Labels::kRequired, .decimal = DecimalOf(data)}, keys);
  Classes classes;
  for (const SampleCell& cell : IsBinary(data, 0) ? sample.Of(data.label(0)) : Column()) {
    float label = 0;
    const bool is_read = cell.size() == 1 && labels.Parse(cell[0], 0, keys, {&label, 1}).empty();
    classes.push_back(is_read && label != kMissingLabel ? std::optional(label > 0) : std::nullopt);
  }
  return classes;
}

std::optional<double> AucOf(const Column& cells, const InputColumn& column,
                            const Classes& classes) {
  if (column.is_time) return AucAlone(ReadTimes(cells, DateOrder::kUnknown).seconds, classes);
  if (column.is_number()) return AucAlone(ReadNumbers(cells).numbers, classes);
  KeysByRow keys;
  for (const SampleCell& cell : cells) keys.push_back({KeyOf(0, cell.empty() ? "" : cell[0])});
  return AucAlone(keys, classes);
}

void WarnOf(const ColumnSample& sample, const JobContext& context, const InputColumn& column,
            const Classes& classes) {
  constexpr size_t kLeastRows = 1000;
  const Column& cells = sample.Of(*column.name);
  if (*column.split() != '\0' || cells.size() != sample.rows) return;
  const std::string name = "warning: " + Quote(*column.name);
  const double auc = classes.empty() ? 0 : AucOf(cells, column, classes).value_or(0);
  if (auc >= kAucOfALeak) {
    context.Note(
        absl::StrFormat("%s gives the label away: alone it has an AUC of %.3f. Leave it out, "
                        "unless it is known before the label is",
                        name, auc));
  }
  if (column.sparse == nullptr || column.is_number() || column.is_time || column.sparse->as_text())
    return;
  if (sample.is_whole && sample.rows >= kLeastRows && DistinctCells(cells) == sample.rows)
    context.Note(name + " is unique per row, so it says nothing about new rows");
  const std::string split = GuessSplit(cells);
  if (split == "|" || split == "^")
    context.Note(Cat(name, " seems to hold lists. To learn from their values, give it split: \"",
                     split, "\""));
}

}  // namespace

Status CheckColumns(const ColumnSample& sample, const JobContext& context,
                    const pb::DataConfig* parent, const pb::DataConfig& data) {
  const std::vector<InputColumn> columns = ReadColumns(data);
  const Classes classes = ClassesOf(sample, data);
  const std::vector<std::string> in_files = WantedColumns(data, Labels::kIgnored);
  const absl::flat_hash_set<std::string> own(in_files.begin(), in_files.end());
  absl::flat_hash_set<std::string> warned;
  for (const InputColumn& column : columns) {
    const Column& cells = sample.Of(*column.name);
    if (column.is_time) {
      OARLOCK_TRY(CheckTimes(data, cells, column));
    } else if (column.is_number()) {
      OARLOCK_TRY(CheckNumbers(data, cells, column));
    } else if (column.sparse != nullptr &&
               (parent == nullptr || FindSparse(*parent, column.sparse->name()) < 0)) {
      OARLOCK_TRY(CheckCategory(data, cells, *column.sparse));
    }
    if (own.contains(*column.name) && warned.insert(*column.name).second)
      WarnOf(sample, context, column, classes);
  }
  if (!data.has_eval_time()) return OkStatus();
  return CheckTimes(data, sample.Of(data.eval_time()), {&data.eval_time()});
}

Status CheckKeysAreFound(const ColumnSample& sample, const JobContext& context,
                         const pb::DataConfig& data, const pb::Join& join, const SideTable& table) {
  constexpr double kMostUnknown = 0.98;
  constexpr double kUnknownToTellOf = 0.05;
  const Column& cells = sample.Of(join.key());
  const std::string name = "data.join, " + Quote(join.name());
  if (const std::string id = FirstRoundedId(cells); !id.empty())
    return Mistake(name, ": ", InColumn(join.key(), Quote(id), kRoundedId));
  KeyEncoder keys = KeyEncoder::OfDecoded(data);
  double filled = 0;
  double unknown = 0;
  std::string example;
  for (const SampleCell& cell : cells) {
    if (cell.empty()) continue;
    ++filled;
    if (table.Find(keys.Canonical(cell[0]).value_or(""))) continue;
    if (unknown++ == 0) example = cell[0];
  }
  if (unknown <= kUnknownToTellOf * filled) return OkStatus();
  const std::string text = absl::StrFormat(
      "%s: %.3g%% of the sampled values of %s, such as %s, are not in %s", name,
      100 * unknown / filled, Quote(join.key()), Quote(example), Escape(join.file()));
  if (unknown > kMostUnknown * filled) return Mistake(text, ". Check key and file_key");
  context.Note(Cat("warning: ", text, ", so its columns are missing in those rows"));
  return OkStatus();
}

}  // namespace oarlock
