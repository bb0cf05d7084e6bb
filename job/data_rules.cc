#include "job/data_rules.h"

#include <map>
#include <set>

#include <absl/strings/numbers.h>

#include "data/features/bad_rows.h"
#include "data/formats/columns.h"
#include "data/formats/folder_columns.h"
#include "data/formats/format_table.h"
#include "data/formats/layout.h"
#include "data/formats/sample.h"
#include "data/formats/unicode.h"
#include "job/column_rules.h"
#include "job/feature_rules.h"
#include "job/found_features.h"
#include "job/job_files.h"
#include "job/join_rules.h"
#include "job/label_rules.h"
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
  if (data.has_delimiter()) {
    OARLOCK_TRY(CompleteDelimiter("data.delimiter", *data.mutable_delimiter()));
  }
  OARLOCK_TRY(TimeZoneNamed(data.time_zone()).status());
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

StatusOr<SeenColumns> SeeColumns(Storage& storage, const JobContext& context,
                                 const FormatTraits& format, const pb::DataConfig& data) {
  OARLOCK_ASSIGN(const auto files, JobFiles(data, context.job_dir).First());
  SeenColumns seen;
  int64_t rows = 0;
  for (size_t i = 0; i < files.size() && rows < kSampledRows; ++i) {
    // In a job of a format with types, any file has the format that it seems to have.
    const std::string name = format.has_types ? "" : format.name;
    OARLOCK_ASSIGN(const Sample sample, SampleFile(storage, files[i], name, kSampledRows - rows));
    rows += std::ssize(sample.rows);
    for (const FolderColumn& folder : FolderColumnsOf(files[i])) {
      if (!sample.rows.empty() && !format.has_numbered_fields && data.key_version() > 1)
        seen.try_emplace(NameKey(folder.name));
    }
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

// What a feature's format says of its values, where the job file says nothing.
void TakeFromFormat(const FormatTraits& format, const pb::Job& job, bool seen_as_list,
                    pb::SparseColumn& feature) {
  if (!feature.cross().empty() || IsBucketed(feature) || IsOfTime(feature) || format.IsTable())
    return;
  if (format.has_types) {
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

// A user's program is written for the width of its inputs, and the models of Criteo's logs that
// are compared with ours all take log1p.
void ChooseTransforms(const FormatTraits& format, pb::Job& job) {
  const bool is_own = job.model().has_program();
  for (pb::DenseColumn& feature : *job.mutable_data()->mutable_dense()) {
    // The parent may have been a built-in model.
    if (is_own && IsPiecewise(feature) && HowGiven(feature, "transform") == Given::kOmitted &&
        feature.boundaries().empty())
      feature.clear_transform();
    if (feature.has_transform()) continue;
    const bool is_plain = is_own || format.dense_columns > 0 || SizeOf(feature) > 1;
    feature.set_transform(is_plain ? pb::TRANSFORM_LOG1P : pb::TRANSFORM_PIECEWISE);
  }
}

// A job that goes on from another has that one's found features, and looks for no more.
Status CompleteFinding(const FormatTraits& format, const StoredJob* stored, pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  const bool is_own = job.model().has_program();
  if (data.find_features() && is_own)
    return Mistake("data.find_features is for the built-in models, and not for model.program");
  if (!data.has_find_features()) {
    data.set_find_features(!is_own && (stored != nullptr ? stored->job.data().find_features()
                                                         : job.train().tune() &&
                                                               job.optimizer().sparse().summed() &&
                                                               format.dense_columns == 0));
  }
  if (stored != nullptr && data.find_features()) TakeFoundFeatures(stored->job.data(), data);
  return OkStatus();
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
  OARLOCK_TRY(CompleteLabels(format, stored, job));
  if (data.has_eval_time() && IsByPartition(data)) {
    return Mistake(
        "data.eval_time is not for data.order: by_partition, in which the model is scored ",
        "on each partition before it trains it");
  }
  if (data.has_eval_fraction() && !data.eval().empty())
    return Mistake("data.eval_fraction stands in place of data.eval; give one of them");
  OARLOCK_TRY(BadRowLimit::Parse(data.max_bad_rows()).status());

  SeenColumns seen;
  if (stored != nullptr && stored->is_resumed) {
    TakeOmittedFeatures(stored->job.data(), data);
  } else if (!format.IsTable()) {
    OARLOCK_ASSIGN(seen, SeeColumns(storage, context, format, data));
    if (format.has_numbered_fields && data.columns().empty() && !Lists(data, "sparse")) {
      OARLOCK_TRY(ListFields(seen, data));
    }
  }
  AddDefaultFeatures(format, data);
  OARLOCK_TRY(NameFeatures(data));
  DeriveOptimizers(stored != nullptr ? &stored->job : nullptr, job);
  if (stored != nullptr) InheritFeatures(*stored, job);
  ChooseTransforms(format, job);
  OARLOCK_TRY(SortFeatures(data));
  OARLOCK_TRY(CompleteFinding(format, stored, job));
  OARLOCK_TRY(CompleteJoins(storage, context, stored, data));
  const std::vector<std::string> in_files = WantedColumns(data, Labels::kIgnored);
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    if (!data.join().empty() && std::ranges::count(in_files, SourceOf(feature)) == 0) continue;
    const auto column = seen.find(NameKey(SourceOf(feature)));
    TakeFromFormat(format, job, column != seen.end() && column->second, feature);
  }
  OARLOCK_TRY(format.has_schema ? OkStatus() : CheckSeen(seen, data));
  if (stored != nullptr && stored->is_resumed) {
    OARLOCK_TRY(CompleteFeatures(job));
    return RenewSideTables(storage, context, stored->job.data(), data);
  }
  OARLOCK_TRY(CompleteFromColumns(storage, context, stored, data));
  OARLOCK_TRY(CompleteFeatures(job));
  return FindClasses(storage, context, data);
}

}  // namespace oarlock
