#include "master/metrics_log.h"

#include <cmath>

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "data/formats/tfrecord/frames.h"
#include "metrics/evaluation.h"
#include "proto/event.pb.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kEventsPrefix = "events.out.tfevents.";
constexpr std::string_view kEventsSuffix = ".oarlock";

Json NewLine(const char* kind, int64_t step, double wall_seconds) {
  return {{"kind", kind}, {"step", step}, {"time", std::round(wall_seconds * 1000) / 1000}};
}

bool IsLine(Json& line) {
  return line.is_object() && line["kind"].is_string() && line["step"].is_number_integer() &&
         line["time"].is_number();
}

// The counts are whole numbers, and make no curve.
void AddScalars(const std::string& prefix, const Json& figures, pb::BoardEvent::Summary& summary) {
  for (const auto& [name, value] : figures.items()) {
    if (!value.is_number_float() || name == "time") continue;
    pb::BoardEvent::Value& scalar = *summary.add_value();
    scalar.set_tag(Cat(prefix, "/", name));
    scalar.set_simple_value(value.get<float>());
  }
}

std::string EventOf(const Json& line) {
  pb::BoardEvent event;
  event.set_wall_time(line["time"].get<double>());
  event.set_step(line["step"].get<int64_t>());
  const std::string kind = line["kind"];
  AddScalars(kind, line, *event.mutable_summary());
  if (const auto labels = line.find("labels"); labels != line.end()) {
    for (const auto& [label, figures] : labels->items())
      AddScalars(Cat(kind, "/", label), figures, *event.mutable_summary());
  }
  return TfFrame(event.SerializeAsString());
}

// A TensorBoard that has read an earlier file forgets its points at the second of these.
std::string FirstEvents(double wall_seconds) {
  pb::BoardEvent version;
  version.set_wall_time(wall_seconds);
  pb::BoardEvent start = version;
  version.set_file_version("brain.Event:2");
  start.mutable_session_log()->set_status(1);
  return TfFrame(version.SerializeAsString()) + TfFrame(start.SerializeAsString());
}

}  // namespace

Status MetricsLog::Rewind(int64_t step, int64_t log_steps) {
  const auto keeps = [&](int64_t at, bool is_loss) {
    return at < step || (at == step && (!is_loss || at % log_steps == 0));
  };
  if (lines_ != nullptr && keeps(loss_step_, true) && keeps(evaluation_step_, false))
    return OkStatus();
  return Rewrite(keeps);
}

Status MetricsLog::Rewrite(absl::FunctionRef<bool(int64_t, bool)> keeps) {
  const std::string path = dir_ + "/metrics.jsonl";
  lines_.reset();
  loss_step_ = evaluation_step_ = -1;
  const StatusOr<std::string> before = storage_->ReadAll(path);
  OARLOCK_TRY(absl::IsNotFound(before.status()) ? OkStatus() : before.status());
  std::string kept;
  std::string events = FirstEvents(clock_->WallSeconds());
  for (const auto text : absl::StrSplit(before.ok() ? AbslView(*before) : "", '\n')) {
    // A crash may have cut the last line.
    Json line = Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
    if (!IsLine(line)) continue;
    const bool is_loss = line["kind"] == "train";
    if (!keeps(line["step"], is_loss)) continue;
    (is_loss ? loss_step_ : evaluation_step_) = line["step"];
    kept.append(text.begin(), text.end()) += '\n';
    events += EventOf(line);
  }
  OARLOCK_ASSIGN(events_, ReplaceEvents(events));
  // What stays as it is, is not written again, so a power cut cannot take it.
  const std::string_view old = before.ok() ? std::string_view(*before) : "";
  const auto same_bytes = std::ranges::mismatch(kept, old).in1 - kept.begin();
  OARLOCK_ASSIGN(auto lines, storage_->Write(path, same_bytes));
  OARLOCK_TRY(lines->Append(kept.substr(same_bytes)));
  OARLOCK_TRY(lines->Sync());
  lines_ = std::move(lines);
  return OkStatus();
}

// TensorBoard reads a folder's files in the order of their names, and never goes back.
StatusOr<std::unique_ptr<FileWriter>> MetricsLog::ReplaceEvents(const std::string& events) {
  const std::string folder = dir_ + "/tensorboard";
  OARLOCK_ASSIGN(const std::vector<std::string> names, storage_->List(folder));
  const auto microseconds = static_cast<int64_t>(clock_->WallSeconds() * 1e6);
  const std::string own = Cat(kEventsPrefix, microseconds / 1'000'000, ".",
                              absl::Dec(microseconds % 1'000'000, absl::kZeroPad6), kEventsSuffix);
  for (const std::string& name : names) {
    if (!name.starts_with(kEventsPrefix) || !name.ends_with(kEventsSuffix)) continue;
    OARLOCK_TRY(storage_->Remove(Cat(folder, "/", name)));
  }
  OARLOCK_ASSIGN(auto file, storage_->Write(Cat(folder, "/", own), 0));
  OARLOCK_TRY(file->Append(events));
  return file;
}

Status MetricsLog::Append(const Json& line) {
  if (lines_ == nullptr) return OkStatus();
  const std::string text = line.dump(-1, ' ', false, Json::error_handler_t::replace);
  Status status = lines_->Append(text + "\n");
  // As a later Rewrite will see it.
  if (status.ok()) status = events_->Append(EventOf(Json::parse(text)));
  if (!status.ok()) lines_.reset();
  return status;
}

Status MetricsLog::Sync() {
  if (lines_ == nullptr) return OkStatus();
  OARLOCK_TRY(lines_->Sync());
  return events_->Sync();
}

Status MetricsLog::AddLoss(int64_t step, double loss, double lr_factor) {
  if (step <= loss_step_) return OkStatus();
  loss_step_ = step;
  Json line = NewLine("train", step, clock_->WallSeconds());
  line.update({{"loss", loss}, {"lr_factor", lr_factor}});
  return Append(line);
}

Status MetricsLog::AddEvaluation(int64_t step, const pb::EvaluationResult& result) {
  if (step <= evaluation_step_) {
    OARLOCK_TRY(Rewrite([&](int64_t at, bool is_loss) { return is_loss || at < step; }));
  }
  evaluation_step_ = step;
  Json line = NewLine("eval", step, clock_->WallSeconds());
  line.update(ToJson(result));
  return Append(line);
}

}  // namespace oarlock
