#include "job/data_rules.h"

#include <map>
#include <set>

#include <absl/strings/numbers.h>

#include "data/features/bad_rows.h"
#include "data/formats/columns.h"
#include "data/formats/format_table.h"
#include "data/formats/layout.h"
#include "data/formats/sample.h"
#include "data/formats/unicode.h"
#include "job/feature_rules.h"
#include "job/job_files.h"
#include "proto/features.h"
#include "settings/checks.h"
#include "settings/given.h"

namespace oarlock {
namespace {

constexpr int64_t kSampledRows = 10'000;

// The NameKey of each column in the first rows, and whether it is a list.
using SeenColumns = std::map<std::string, bool>;

Status CompleteFormat(Storage& storage, const JobContext& context, pb::DataConfig& data) {
  if (data.has_format()) return OkStatus();
  OARLOCK_ASSIGN(const auto files, JobFiles(data, context.job_dir).First());
  std::string format;
  for (size_t i = 0; i < files.size() && format.empty(); ++i) {
    OARLOCK_ASSIGN(format, DetectFormat(storage, files[i]));
  }
  if (format.empty() && LabelNames(data)[0].empty())
    return Mistake("the files of data.train hold no rows");
  OARLOCK_ASSIGN(const DataFormat* found, format.empty() ? &DefaultFormat() : FormatNamed(format));
  // Where the job names the columns, text that merely looks like another format is a plain table.
  const bool names_its_columns = found->traits().label.empty() && !found->traits().has_dialects;
  if (!data.columns().empty() && !names_its_columns) found = &DefaultFormat();
  data.set_format(found->traits().name);
  return OkStatus();
}

Status CheckText(pb::DataConfig& data) {
  if (data.delimiter() == "\\t" || data.delimiter() == "tab") data.set_delimiter("\t");
  if (data.delimiter().size() > 1 || data.delimiter().find_first_of({"\"\r\n\0", 4}) == 0) {
    return Mistake("data.delimiter must be one byte, and no quote or line end, not ",
                   Quote(data.delimiter()));
  }
  if (data.has_decimal() && data.decimal() != "." && data.decimal() != ",") {
    return Mistake(R"(data.decimal must be "." or ",", not )", Quote(data.decimal()));
  }
  return EncodingOf(data.encoding()).status();
}

Status CompleteColumns(const FormatTraits& format, pb::DataConfig& data) {
  const std::vector<std::string>& columns = format.columns;
  if (columns.empty()) return OkStatus();
  if (data.columns().empty()) data.mutable_columns()->Add(columns.begin(), columns.end());
  if (data.delimiter().empty()) data.set_delimiter(format.delimiter);
  Normalize(data);
  if (data.columns_size() == std::ssize(columns)) return OkStatus();
  return Mistake("data.columns must have ", columns.size(), " names for format ", format.name,
                 ", or none");
}

Status CompleteLabels(const FormatTraits& format, pb::DataConfig& data) {
  if (data.label().empty() && !format.label.empty())
    data.add_label(format.columns.empty() ? format.label : data.columns(0));
  for (const std::string& label : LabelNames(data)) {
    if (label.empty()) {
      return Mistake("data.label is required: the column to predict. (The files are read as ",
                     data.format(), "; for another layout, such as Criteo's, set data.format.)");
    }
    if (std::ranges::count(data.label(), label) > 1)
      return Mistake("data.label lists ", Quote(label), " twice");
    if (label == data.weight()) return Mistake("data.weight is the label, ", Quote(label));
  }
  return OkStatus();
}

Status CompleteObjectives(pb::DataConfig& data) {
  auto& objectives = *data.mutable_objective();
  if (objectives.size() > 1 && objectives.size() != LabelCount(data))
    return Mistake("data.objective must be one for all labels, or one for each");
  WriteOutDefault(data, *FindKey(*pb::DataConfig::descriptor(), "objective"));
  objectives.Resize(LabelCount(data), int{objectives[0]});
  const auto regressions = std::ranges::count(objectives, pb::OBJECTIVE_KIND_REGRESSION);
  if (regressions > 0 && data.has_negative_rate())
    return Mistake("data.negative_rate is not for a regression");
  if (regressions < objectives.size() || data.positive().empty()) return OkStatus();
  return Mistake("data.positive is not for a regression");
}

StatusOr<SeenColumns> SeeColumns(Storage& storage, const JobContext& context,
                                 const FormatTraits& format, const pb::DataConfig& data) {
  OARLOCK_ASSIGN(const auto files, JobFiles(data, context.job_dir).First());
  SeenColumns seen;
  int64_t rows = 0;
  for (size_t i = 0; i < files.size() && rows < kSampledRows; ++i) {
    // In a job of a binary format, a text file has the format that it seems to have.
    const std::string name = format.is_text ? format.name : "";
    OARLOCK_ASSIGN(const Sample sample, SampleFile(storage, files[i], name, kSampledRows - rows));
    rows += std::ssize(sample.rows);
    for (size_t c = 0; c < sample.names.size() && !sample.rows.empty(); ++c) {
      seen[NameKey(sample.names[c])] |= sample.is_list[c];
    }
  }
  return seen;
}

Status ListFields(const SeenColumns& seen, pb::DataConfig& data) {
  constexpr int kMostFields = 1000;
  int fields = 1;
  for (const auto& [name, is_list] : seen) {
    uint64_t field = 0;
    if (!absl::SimpleAtoi(name, &field)) continue;
    if (field >= kMostFields) {
      return Mistake("the files have field ", field, "; past ", WithCommas(kMostFields),
                     " fields, data.sparse must list those to use");
    }
    fields = std::max(fields, static_cast<int>(field) + 1);
  }
  for (int field = 0; field < fields; ++field) data.add_columns(Cat(field));
  return OkStatus();
}

bool Lists(const pb::DataConfig& data, std::string_view key) {
  return HowGiven(data, key) == Given::kAsValue;
}

// A resume that omits a list of features goes on with the stored one.
void TakeOmittedFeatures(const pb::DataConfig& saved, pb::DataConfig& data) {
  const auto takes = [&](std::string_view key) {
    if (HowGiven(data, key) != Given::kOmitted) return false;
    MarkGiven(data, key, Given::kAsValue);
    return true;
  };
  if (data.dense().empty() && takes("dense")) *data.mutable_dense() = saved.dense();
  if (data.sparse().empty() && takes("sparse")) *data.mutable_sparse() = saved.sparse();
}

void AddDefaultFeatures(const FormatTraits& format, pb::DataConfig& data) {
  const bool has_sparse = Lists(data, "sparse");
  if (!format.features_column.empty() && !has_sparse)
    data.add_sparse()->set_name(format.features_column);
  if (format.columns.empty() && !format.has_numbered_fields) return;
  // The first of a format's fixed columns is its label.
  const int first = format.columns.empty() ? 0 : 1;
  for (int i = first; i < data.columns_size(); ++i) {
    const std::string& name = data.columns(i);
    if (name == data.weight() || std::ranges::count(data.label(), name) > 0) continue;
    if (i >= first + format.dense_columns) {
      if (!has_sparse) data.add_sparse()->set_name(name);
    } else if (!Lists(data, "dense")) {
      data.add_dense()->set_name(name);
    }
  }
}

// Text with the same cells in every row. Only the job can say which of its columns are lists.
bool IsTable(const FormatTraits& format) { return format.is_text && format.has_schema; }

// What a feature's format says of its values, where the job file says nothing.
void TakeFromFormat(const FormatTraits& format, const pb::Job& job, bool seen_as_list,
                    pb::SparseColumn& feature) {
  if (!feature.cross().empty() || IsBucketed(feature) || IsTable(format)) return;
  if (!format.is_text) {
    const bool is_list = seen_as_list || feature.has_max_length() || feature.interact();
    if (!IsList(feature) && is_list) feature.set_split(kListSplit);
    return;
  }
  if (!IsList(feature)) feature.set_split(" ");
  if (!format.is_weighted || SourceOf(feature) == format.query_column) return;
  if (!feature.has_weighted()) feature.set_weighted(true);
  // With all features in one column, the pairs that matter are within it.
  if (!format.features_column.empty() && !feature.has_interact() &&
      PoolingOf(feature) == pb::POOLING_SUM && !job.model().has_program()) {
    feature.set_interact(true);
  }
}

// Where rows name their columns, a misspelt one would be empty in every row.
Status CheckSeen(const SeenColumns& seen, const pb::DataConfig& data) {
  std::vector<std::string> names;
  for (const auto& [name, is_list] : seen) names.push_back(name);
  const std::set<std::string> listed(data.columns().begin(), data.columns().end());
  for (const std::string& name : WantedColumns(data, Labels::kRequired)) {
    if (seen.empty() || seen.contains(NameKey(name)) || listed.contains(name)) continue;
    return Mistake("the first ", WithCommas(kSampledRows), " rows of data.train have ",
                   Message(PositionOf(name, names).status()),
                   ". If it comes only later, list it in data.columns");
  }
  return OkStatus();
}

}  // namespace

Status CompleteData(Storage& storage, const JobContext& context, const StoredJob* stored,
                    pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  OARLOCK_TRY(CompleteFormat(storage, context, data));
  OARLOCK_ASSIGN(const DataFormat* named, FormatNamed(data.format()));
  const FormatTraits& format = named->traits();
  OARLOCK_TRY(CheckText(data));
  OARLOCK_TRY(CompleteColumns(format, data));
  OARLOCK_TRY(CompleteLabels(format, data));
  OARLOCK_TRY(CompleteObjectives(data));
  if (data.has_eval_fraction() && !data.eval().empty())
    return Mistake("data.eval_fraction stands in place of data.eval; give one of them");
  OARLOCK_TRY(BadRowLimit::Parse(data.max_bad_rows()).status());

  SeenColumns seen;
  if (stored != nullptr && stored->is_resumed) {
    TakeOmittedFeatures(stored->job.data(), data);
  } else if (!IsTable(format)) {
    OARLOCK_ASSIGN(seen, SeeColumns(storage, context, format, data));
    if (format.has_numbered_fields && data.columns().empty() && !Lists(data, "sparse")) {
      OARLOCK_TRY(ListFields(seen, data));
    }
  }
  AddDefaultFeatures(format, data);
  OARLOCK_TRY(NameFeatures(data));
  DeriveOptimizers(job);
  if (stored != nullptr) InheritFeatures(*stored, job);
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    const auto column = seen.find(NameKey(SourceOf(feature)));
    TakeFromFormat(format, job, column != seen.end() && column->second, feature);
  }
  OARLOCK_TRY(CompleteFeatures(job));
  return format.has_schema ? OkStatus() : CheckSeen(seen, data);
}

}  // namespace oarlock
