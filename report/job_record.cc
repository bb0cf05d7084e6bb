#include "report/job_record.h"

#include <absl/functional/function_ref.h>
#include <absl/strings/str_split.h>

#include "master/summary.h"
#include "runtime/job_folder.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

// A file that is there and cannot be read leaves a warning.
std::string ReadText(Storage& storage, const std::string& path, JobRecord& record) {
  StatusOr<std::string> text = storage.ReadAll(path);
  if (text.ok()) return *std::move(text);
  if (!absl::IsNotFound(text.status())) record.warnings.push_back(Message(text.status()));
  return "";
}

// The last line may be half written.
void ForEachObject(const std::string& lines, absl::FunctionRef<void(const Json&)> visit) {
  for (const auto text : absl::StrSplit(lines, '\n')) {
    const Json line = Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
    if (line.is_object()) visit(line);
  }
}

std::vector<std::string> WarningsOf(const Json& json) {
  std::vector<std::string> warnings;
  for (const Json& warning : MemberAt(json, "warnings")) {
    if (warning.is_string()) warnings.push_back(warning.get<std::string>());
  }
  return warnings;
}

void AddNumbers(const Json& figures, double x, Curves& curves) {
  for (const auto& [name, value] : figures.items()) {
    if (value.is_number()) curves[name].push_back({x, value.get<double>()});
  }
}

void AddMetrics(const Json& line, JobRecord& record) {
  const std::optional<double> step = NumberAt(line, "step");
  if (!step) return;
  if (TextAt(line, "kind") == "eval") AddNumbers(line, *step, record.evaluations);
  if (const std::optional<double> loss = NumberAt(line, "loss"))
    record.training_loss.push_back({*step, *loss});
}

void AddPartition(const Json& line, JobRecord& record) {
  const auto place = static_cast<double>(record.partitions.size());
  record.partitions.push_back({TextAt(line, "name"), NumberAt(line, "rows"), WarningsOf(line)});
  AddNumbers(line, place, record.partition_figures);
  for (const auto& [feature, rates] : MemberAt(line, "features").items()) {
    if (const std::optional<double> rate = NumberAt(rates, "missing_rate"))
      record.missing_rates[feature].push_back({place, *rate});
    // To a model that has trained nothing, every key is new.
    const std::optional<double> rate = NumberAt(rates, "new_key_rate");
    if (rate && (NumberAt(line, "logloss") || NumberAt(line, "rmse") || NumberAt(line, "auc")))
      record.new_key_rates[feature].push_back({place, *rate});
  }
}

Status ReadState(Storage& storage, JobRecord& record) {
  const StatusOr<pb::JobStatus> status = ReadJobStatus(storage, CanonicalDir(record.dir), Access());
  if (status.ok()) {
    record.state = status->state();
    record.step = status->progress().step();
    record.rows_trained = status->progress().rows_trained();
    record.warnings.insert(record.warnings.end(), status->warnings().begin(),
                           status->warnings().end());
  } else if (absl::IsUnauthenticated(status.status())) {
    record.state = "running";
  } else if (absl::IsDataLoss(status.status())) {
    record.state = record.summary.contains("state") ? TextAt(record.summary, "state") : "stopped";
    record.warnings.push_back(Message(status.status()));
  } else {
    return status.status();
  }
  return OkStatus();
}

}  // namespace

StatusOr<JobRecord> ReadJobRecord(Storage& storage, const std::string& job_dir) {
  JobRecord record{job_dir};
  Json summary = Json::parse(ReadText(storage, SummaryPath(job_dir), record), nullptr,
                             /*allow_exceptions=*/false);
  if (summary.is_object()) record.summary = std::move(summary);
  std::ranges::move(WarningsOf(record.summary), std::back_inserter(record.warnings));
  OARLOCK_TRY(ReadState(storage, record));
  record.settings = ReadText(storage, UsedJobPath(job_dir), record);
  ForEachObject(ReadText(storage, job_dir + "/metrics.jsonl", record),
                [&](const Json& line) { AddMetrics(line, record); });
  ForEachObject(ReadText(storage, job_dir + "/partitions.jsonl", record),
                [&](const Json& line) { AddPartition(line, record); });
  return record;
}

const Json& MemberAt(const Json& json, const std::string& key) {
  static const Json null;
  const auto found = json.find(key);
  return found != json.end() ? *found : null;
}

std::optional<double> NumberAt(const Json& json, const std::string& key) {
  const Json& member = MemberAt(json, key);
  return member.is_number() ? std::optional(member.get<double>()) : std::nullopt;
}

std::string TextAt(const Json& json, const std::string& key) {
  const Json& member = MemberAt(json, key);
  return member.is_string() ? member.get<std::string>() : "";
}

}  // namespace oarlock
