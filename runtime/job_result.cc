#include "runtime/job_result.h"

#include <nlohmann/json.hpp>

#include "checkpoint/address.h"
#include "checkpoint/part.h"
#include "master/summary.h"
#include "proto/features.h"
#include "runtime/job_folder.h"
#include "runtime/process.h"

namespace oarlock {
namespace {

using Json = nlohmann::json;

std::string Dump(const nlohmann::ordered_json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

// Empty if it is fit.
std::string FaultOf(const pb::Manifest& manifest, bool is_exported) {
  // A few rows may be of one class by chance, and do little to a model that has seen others.
  constexpr int64_t kFewRows = 1000;
  const int64_t rows = manifest.progress().rows_trained();
  const pb::Job& job = manifest.job();
  const bool has_parent = manifest.parent().steps() > 0;
  if (rows == 0) {
    const bool is_meant = job.train().has_max_steps() && job.train().max_steps() == 0;
    return has_parent || (is_meant && !is_exported) ? "" : "has trained no row";
  }
  if ((manifest.positives_seen() > 0) == (manifest.negatives_seen() > 0)) return "";
  if (rows < kFewRows && (has_parent || !is_exported)) return "";
  if (has_parent && IsByPartition(job.data())) return "";  // Each was compared with the parent's.
  return Cat("has trained only rows with label ", manifest.positives_seen() > 0 ? 1 : 0,
             " (check data.label and data.positive)");
}

}  // namespace

std::optional<JobEnd> ReadJobEnd(Storage& storage, const std::string& job_dir) {
  Json summary = ReadObject(storage, SummaryPath(job_dir));
  if (!summary["state"].is_string()) return std::nullopt;
  JobEnd end{summary["state"]};
  if (Json& eval = summary["eval"]; eval.is_object()) {
    for (Json& figures : eval.value("labels", Json::array({eval}))) {
      if (end.poor.empty() && figures.is_object() && figures["poor"].is_string())
        end.poor = figures["poor"];
    }
  }
  if (end.state != "failed") return end;
  end.error = ErrorOfExit(
      summary["exit_status"].is_number_integer() ? summary["exit_status"].get<int>() : 1,
      summary["error"].is_string() ? summary["error"].get<std::string>() : "the job has failed");
  return end;
}

Status RecordFailure(Storage& storage, const std::string& job_dir, const Status& error) {
  if (ReadJobEnd(storage, job_dir)) return OkStatus();
  return storage.Replace(SummaryPath(job_dir), Dump({{"version", 1},
                                                     {"state", "failed"},
                                                     {"error", Message(error)},
                                                     {"exit_status", ExitStatus(error)}}));
}

Status RecordGate(Storage& storage, const std::string& address, const std::string& model_digest,
                  const std::string& failure) {
  const std::string job_dir = CheckpointAddress::Parse(storage, address).job_dir;
  const StatusOr<pb::Manifest> model = FindModel(storage, {job_dir});
  if (absl::IsInvalidArgument(model.status())) return OkStatus();  // It is an export.
  OARLOCK_TRY(model.status());
  if (ModelDigest(*model) != model_digest) return OkStatus();
  if (failure.empty()) {
    return storage.Stat(GatePath(job_dir)).ok() ? storage.Remove(GatePath(job_dir)) : OkStatus();
  }
  return storage.Replace(
      GatePath(job_dir),
      Dump({{"version", 1}, {"model_digest", model_digest}, {"failure", failure}}));
}

Status CheckGate(Storage& storage, const std::string& job_dir, const pb::Manifest& manifest,
                 std::string_view advice) {
  Json gate = ReadObject(storage, GatePath(job_dir));
  if (gate["model_digest"] != ModelDigest(Served(manifest)) || !gate["failure"].is_string())
    return OkStatus();
  return Error(StatusCode::kFailedPrecondition, "the model in ", job_dir,
               " has not passed: ", gate["failure"].get<std::string>(), ". ", advice);
}

Status CheckFit(Storage& storage, const std::string& address, ModelUse use) {
  if (CheckpointAddress::Parse(storage, address).when) return OkStatus();
  // Whoever opens the model tells what is wrong with one that cannot be found.
  const std::optional<pb::Manifest> latest =
      CheckpointStore(&storage, CheckpointDir(address)).Latest().value_or(std::nullopt);
  if (!latest) return OkStatus();
  const pb::Manifest model = Served(*latest);
  const std::string advice =
      Cat("To use its checkpoint all the same, name it as ", address, "@", model.progress().step());
  const JobEnd end = ReadJobEnd(storage, address).value_or(JobEnd());
  if (!end.error.ok())
    return Mistake("the job in ", address, " has failed: ", Message(end.error), ". ", advice);
  const bool is_exported = use == ModelUse::kExport || use == ModelUse::kReplacingExport;
  if (const std::string fault = FaultOf(model, is_exported); !fault.empty())
    return Mistake("the job in ", address, " ", fault, ". ", advice);
  if (is_exported && !end.poor.empty())
    return Mistake("in ", address, ", ", end.poor, ". ", advice);
  const bool needs_gate = use == ModelUse::kStart || use == ModelUse::kReplacingExport;
  return needs_gate ? CheckGate(storage, address, *latest, advice) : OkStatus();
}

}  // namespace oarlock
