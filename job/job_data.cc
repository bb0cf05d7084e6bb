#include "job/job_data.h"

#include <map>

#include <absl/strings/numbers.h>

#include "data/features/bad_rows.h"
#include "data/features/fit.h"
#include "data/formats/layout.h"
#include "data/formats/pairs.h"
#include "data/formats/sample.h"
#include "data/formats/unicode.h"
#include "job/check_range.h"
#include "job/job_files.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr int64_t kSampledRows = 10'000;

// The NameKey of each column in the first rows, and whether it is a list.
using SeenColumns = std::map<std::string, bool>;

Status SettleFormat(Storage& storage, const JobContext& context, pb::DataConfig& data) {
  if (!data.has_format() && context.saved != nullptr)
    data.set_format(context.saved->data().format());
  if (data.has_format()) return OkStatus();
  OARLOCK_ASSIGN(const auto files, JobFiles(data, context.job_dir).First());
  std::string format;
  for (size_t i = 0; i < files.size() && format.empty(); ++i) {
    OARLOCK_ASSIGN(format, DetectFormat(storage, files[i]));
  }
  if (format.empty() && LabelNames(data)[0].empty())
    return Mistake("the files of data.train hold no rows");
  const bool names_its_columns = format == "parquet" || format == "tfrecord" || format == "slots";
  const bool is_table = format.empty() || (!data.columns().empty() && !names_its_columns);
  data.set_format(is_table ? "csv" : format);
  return OkStatus();
}

Status SettleText(const JobContext& context, pb::DataConfig& data) {
  if (data.delimiter() == "\\t" || data.delimiter() == "tab") data.set_delimiter("\t");
  if (data.delimiter().size() > 1 || data.delimiter().find_first_of({"\"\r\n\0", 4}) == 0) {
    return Mistake("data.delimiter must be one byte, and no quote or line end, not ",
                   Quote(data.delimiter()));
  }
  if (data.has_decimal() && data.decimal() != "." && data.decimal() != ",") {
    return Mistake(R"(data.decimal must be "." or ",", not )", Quote(data.decimal()));
  }
  const bool keeps_bytes = context.saved != nullptr && !context.saved->data().has_encoding();
  data.set_encoding(FoldCase(data.encoding()));
  if (data.encoding().empty()) data.set_encoding(keeps_bytes ? "bytes" : "auto");
  OARLOCK_TRY(EncodingOf(data.encoding()).status());
  if (keeps_bytes && data.encoding() == "bytes") data.clear_encoding();
  return OkStatus();
}

Status SettleShards(const JobContext& context, pb::DataConfig& data) {
  constexpr int kUsualRows = 1024;
  if (!data.has_shard_rows() &&
      (context.saved == nullptr || context.saved->data().has_shard_rows())) {
    data.set_shard_rows(context.saved != nullptr ? context.saved->data().shard_rows() : kUsualRows);
  }
  return data.has_shard_rows() ? CheckRange("data.shard_rows", data.shard_rows(), 16, 65536)
                               : OkStatus();
}

Status SettleCriteoColumns(pb::DataConfig& data) {
  const std::vector<std::string> columns = CriteoColumns();
  if (data.columns().empty()) data.mutable_columns()->Add(columns.begin(), columns.end());
  if (data.delimiter().empty()) data.set_delimiter("\t");
  if (data.columns_size() == std::ssize(columns)) return OkStatus();
  return Mistake("data.columns must have ", columns.size(), " names for format criteo, or none");
}

Status SettleTargets(Syntax syntax, pb::DataConfig& data) {
  constexpr int kMostLabels = 256;
  if (!data.has_label() && data.format() == "criteo") data.set_label(data.columns(0));
  if (!data.has_label() && (syntax == Syntax::kLibsvm || syntax == Syntax::kLibffm)) {
    data.set_label(std::string(kPairsLabel));
  }
  std::vector<std::string> labels = LabelNames(data);
  OARLOCK_TRY(CheckRange("the number of labels", labels.size(), 1, kMostLabels));
  for (std::string& label : labels) label = FoldCase(Trim(label));
  for (const std::string& label : labels) {
    if (label.empty()) {
      return Mistake("data.label is required: the column to predict. (The files are read as ",
                     data.format(), "; for another layout, such as Criteo's, set data.format.)");
    }
    if (std::ranges::count(labels, label) > 1)
      return Mistake("data.label lists ", Quote(label), " twice");
  }
  data.set_label(labels[0]);
  data.clear_labels();
  if (labels.size() > 1) data.mutable_labels()->Add(labels.begin(), labels.end());
  data.set_weight(FoldCase(Trim(data.weight())));
  if (data.weight().empty()) data.clear_weight();
  if (std::ranges::count(labels, data.weight()) == 0) return OkStatus();
  return Mistake("data.weight is the label, ", Quote(data.weight()));
}

Status SettleObjectives(pb::DataConfig& data) {
  data.set_group(FoldCase(Trim(data.group())));
  if (data.group().empty()) data.clear_group();
  auto& objectives = *data.mutable_objective();
  for (const std::string& objective : objectives) {
    if (objective == "binary" || objective == "regression") continue;
    return Mistake("data.objective must be binary or regression, not ", Quote(objective));
  }
  if (objectives.size() > 1 && objectives.size() != LabelCount(data)) {
    return Mistake("data.objective must be one for all labels, or one for each");
  }
  if (std::ranges::count(objectives, "regression") == 0) objectives.Clear();
  if (objectives.empty()) return OkStatus();
  while (objectives.size() < LabelCount(data)) data.add_objective("regression");
  if (data.has_negative_rate()) return Mistake("data.negative_rate is not for a regression");
  const bool has_binary = std::ranges::count(objectives, "binary") > 0;
  return has_binary || data.positive().empty() ? OkStatus()
                                               : Mistake("data.positive is not for a regression");
}

Status SettleShares(pb::DataConfig& data) {
  if (data.eval_fraction() == 0) data.clear_eval_fraction();
  if (data.negative_rate() == 1) data.clear_negative_rate();
  if (data.has_negative_rate()) {
    OARLOCK_TRY(CheckRange("data.negative_rate", data.negative_rate(), 1e-6, 1));
  }
  if (!data.has_eval_fraction()) return OkStatus();
  if (data.eval().empty()) return CheckRange("data.eval_fraction", data.eval_fraction(), 1e-6, 0.9);
  return Mistake("data.eval_fraction stands in place of data.eval; give one of them");
}

StatusOr<SeenColumns> SeeColumns(Storage& storage, const JobContext& context,
                                 const pb::DataConfig& data) {
  OARLOCK_ASSIGN(const auto files, JobFiles(data, context.job_dir).First());
  SeenColumns seen;
  int64_t rows = 0;
  for (size_t i = 0; i < files.size() && rows < kSampledRows; ++i) {
    // In a job of a binary format, a text file has the format that it seems to have.
    const std::string format = IsBinary(*SyntaxOf(data.format())) ? "" : data.format();
    OARLOCK_ASSIGN(const Sample sample, SampleFile(storage, files[i], format, kSampledRows - rows));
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

void AddDefaultFeatures(Syntax syntax, WrittenJob& written) {
  pb::DataConfig& data = *written.job.mutable_data();
  const bool has_sparse = written.keys.contains("data.sparse");
  if (syntax == Syntax::kLibsvm && !has_sparse) {
    data.add_sparse()->set_name(std::string(kLibsvmFeatures));
  }
  const bool is_criteo = data.format() == "criteo";
  if (!is_criteo && syntax != Syntax::kLibffm) return;
  const std::vector<std::string> labels = LabelNames(data);
  for (int i = is_criteo ? 1 : 0; i < data.columns_size(); ++i) {
    const std::string& name = data.columns(i);
    if (name == data.weight() || std::ranges::count(labels, name) > 0) continue;
    if (!is_criteo || i > kCriteoDenseColumns) {
      if (!has_sparse) data.add_sparse()->set_name(name);
    } else if (!written.keys.contains("data.dense")) {
      data.add_dense()->set_name(name);
    }
  }
}

// What a feature's format says of its values, where the job file says nothing.
void TakeFromFormat(Syntax syntax, const pb::Job& job, bool seen_as_list,
                    pb::SparseColumn& feature) {
  if (!feature.cross().empty() || IsBucketed(feature) || syntax == Syntax::kDelimited) return;
  if (IsBinary(syntax)) {
    const bool is_list = seen_as_list || feature.has_max_length() || feature.interact();
    if (!IsList(feature) && is_list) feature.set_split(kListSplit);
    return;
  }
  if (!IsList(feature)) feature.set_split(" ");
  if (syntax == Syntax::kSlots || SourceOf(feature) == kLibsvmQuery) return;
  if (!feature.has_weighted()) feature.set_weighted(true);
  const bool is_summed = feature.has_pooling() ? feature.pooling() == "sum" : feature.weighted();
  if (syntax == Syntax::kLibsvm && !feature.has_interact() && is_summed &&
      !job.model().has_program()) {
    feature.set_interact(true);
  }
}

// Where rows name their columns, a misspelt one would be empty in every row.
Status CheckSeen(const SeenColumns& seen, const pb::DataConfig& data) {
  std::vector<std::string> names;
  for (const auto& [name, is_list] : seen) names.push_back(name);
  for (const std::string& name : WantedColumns(data, Labels::kRequired)) {
    if (seen.empty() || seen.contains(NameKey(name)) ||
        std::ranges::count(data.columns(), name) > 0)
      continue;
    return Mistake("the first ", WithCommas(kSampledRows), " rows of data.train have ",
                   Message(PositionOf(name, names).status()),
                   ". If it comes only later, list it in data.columns");
  }
  return OkStatus();
}

}  // namespace

Status SettleData(Storage& storage, const JobContext& context, WrittenJob& written) {
  pb::DataConfig& data = *written.job.mutable_data();
  const pb::DataConfig* saved = context.saved != nullptr ? &context.saved->data() : nullptr;
  OARLOCK_TRY(SettleFormat(storage, context, data));
  OARLOCK_ASSIGN(const Syntax syntax, SyntaxOf(data.format()));
  OARLOCK_TRY(SettleText(context, data));
  OARLOCK_TRY(data.format() == "criteo" ? SettleCriteoColumns(data) : OkStatus());
  for (std::string& name : *data.mutable_columns()) name = FoldCase(Trim(name));
  OARLOCK_TRY(SettleTargets(syntax, data));
  OARLOCK_TRY(SettleShares(data));
  OARLOCK_TRY(SettleObjectives(data));
  OARLOCK_TRY(SettleShards(context, data));
  OARLOCK_TRY(BadRowLimit::Parse(data.max_bad_rows()).status());

  SeenColumns seen;
  if (saved == nullptr && syntax != Syntax::kDelimited) {
    OARLOCK_ASSIGN(seen, SeeColumns(storage, context, data));
  }
  if (syntax == Syntax::kLibffm && data.columns().empty() &&
      !written.keys.contains("data.sparse")) {
    OARLOCK_TRY(saved == nullptr ? ListFields(seen, data) : OkStatus());
    if (saved != nullptr) *data.mutable_columns() = saved->columns();
  }
  AddDefaultFeatures(syntax, written);
  OARLOCK_TRY(NameFeatures(data));
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    const auto column = seen.find(NameKey(SourceOf(feature)));
    const int before = saved != nullptr ? FindSparse(*saved, feature.name()) : -1;
    const bool is_list = before >= 0 ? saved->sparse(before).split() == kListSplit
                                     : column != seen.end() && column->second;
    TakeFromFormat(syntax, written.job, is_list, feature);
  }
  OARLOCK_TRY(SettleFeatures(written.job));
  if (saved != nullptr) TakeFitted(*saved, data);
  return syntax == Syntax::kParquet ? OkStatus() : CheckSeen(seen, data);
}

}  // namespace oarlock
