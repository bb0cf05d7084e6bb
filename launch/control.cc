#include "launch/control.h"

#include <csignal>
#include <fstream>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "kernels/registry.h"
#include "rpc/grpc.h"
#include "runtime/folder_setup.h"
#include "runtime/job_folder.h"
#include "runtime/master_trail.h"
#include "runtime/monitor.h"
#include "runtime/process.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

constexpr double kLookSeconds = 0.5;
constexpr int kPaused = 128 + SIGTERM;
constexpr int kAbandoned = 3;

struct Control {
  std::string run;  // Differs from one launch of the job to the next.
  std::string job_dir;
  std::string result_file;
  int trainers = 1;
  int pservers = 0;
  bool stop = false;
  double grace_seconds = 0;
};

StatusOr<Control> ReadControl(const std::string& path) {
  const StatusOr<std::string> text = LocalStorage().ReadAll(path);
  if (!text.ok()) return Mistake("--control: ", Message(text.status()));
  try {
    const Json json = Json::parse(*text);
    if (json.at("version") != 1) return Mistake("--control: ", path, " is of a later release");
    return Control{json.at("run"),          CanonicalDir(json.at("out")), json.value("result", ""),
                   json.at("trainers"),     json.at("pservers"),          json.value("stop", false),
                   json.at("grace_seconds")};
  } catch (const Json::exception& error) {
    return Mistake("--control: ", path, ": ", Escape(error.what()));
  }
}

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string EndPath(const Control& control) { return control.job_dir + "/ended.json"; }

// Null unless this run has ended.
Json ReadEnd(const Control& control) {
  Json end = Json::parse(AnyStorage().ReadAll(EndPath(control)).value_or(""), nullptr, false);
  const bool is_ours =
      end.is_object() && end["run"] == control.run && end["exit_status"].is_number_integer();
  return is_ours ? end : Json();
}

// It must fit the 4,096 bytes that Kubernetes keeps of a container's last words.
Json EndOf(const Control& control, const StatusOr<int>& outcome) {
  constexpr size_t kMostBytes = 4000;
  Json end = {{"version", 1},
              {"run", control.run},
              {"exit_status", outcome.value_or(ExitStatus(outcome.status()))}};
  if (!outcome.ok()) {
    end["error"] = Message(outcome.status()).substr(0, kMostBytes / 2);
    return end;
  }
  Json& summary = end["summary"] =
      Json::parse(AnyStorage().ReadAll(SummaryPath(control.job_dir)).value_or(""), nullptr, false);
  if (!summary.is_object()) summary = Json::object();
  for (const char* list : {"recoveries", "warnings"}) {
    while (Dump(end).size() > kMostBytes && !summary[list].empty()) summary[list].erase(0);
  }
  if (Dump(end).size() > kMostBytes && summary["eval"].is_object()) summary["eval"].erase("labels");
  return end;
}

// Stands in for a master that could not record the job's end.
class EndNotice final : public MasterForwarder<EndNotice> {
 public:
  // A master lists its own process, and its end may be only a pause.
  static bool Is(const pb::JobStatus& status) { return status.processes().empty(); }

  StatusOr<pb::JobStatus> GetStatus(const pb::Empty& /*request*/) override {
    pb::JobStatus status;
    status.set_state("failed");
    return status;
  }

  template <typename Method, typename Request>
  Status Forward(Method /*method*/, const Request& /*request*/) {
    return absl::UnavailableError("the job has ended");
  }
};

void AnnounceEnd(const RoleContext& context) {
  constexpr double kAnnounceSeconds = 10;
  EndNotice notice;
  const auto server = ServeMaster(&notice, context.listen, context.access);
  SystemClock clock;
  const double deadline = clock.NowSeconds() + kAnnounceSeconds;
  while (server.ok() && context.signal->number() == 0 && clock.NowSeconds() < deadline)
    context.signal->Await(kLookSeconds);
}

// Until the job ends or pauses.
StatusOr<int> RunMasterOnce(const std::string& control_file, JobRequest request,
                            const RoleContext& context) {
  OARLOCK_ASSIGN(const Control first, ReadControl(control_file));
  request.out = first.job_dir;
  request.trainers = first.trainers;
  request.pservers = first.pservers;
  AnyStorage storage;
  // A pause leaves a summary too, so only the run's name tells whether it has begun.
  const std::string begun_path = first.job_dir + "/begun.json";
  const std::string begun = Dump({{"version", 1}, {"run", first.run}}) + "\n";
  request.is_restart = storage.ReadAll(begun_path).value_or("") == begun;
  OARLOCK_ASSIGN(const JobPlan plan, Preflight(request, BuiltinOps(), storage));
  if (plan.replaces != JobPlan::Replaces::kNothing) {
    OARLOCK_TRY(CheckNoMasterAnswers(storage, first.job_dir, context.access));
  }
  OARLOCK_TRY(PrepareFolder(storage, plan));
  OARLOCK_TRY(request.is_restart ? OkStatus() : storage.Replace(begun_path, begun));
  for (const std::string& note : plan.notes) LogInfo(note);
  SystemClock clock;
  double next_look_seconds = 0;
  std::optional<Sizes> asked;
  const auto steer = [&](MasterApi& master, const pb::JobStatus& status) {
    // The master may have started with the sizes that an earlier one recorded.
    if (!asked) asked = Sizes{status.trainers(), status.pservers()};
    if (clock.NowSeconds() < next_look_seconds) return OkStatus();
    next_look_seconds = clock.NowSeconds() + kLookSeconds;
    const StatusOr<Control> control = ReadControl(control_file);
    if (!control.ok()) return OkStatus();  // It is being rewritten.
    pb::StopRequest stop;
    stop.set_signal(SIGINT);
    if (control->stop) return master.Stop(stop).status();
    const Sizes sizes{control->trainers, control->pservers};
    if (std::exchange(asked, sizes) == sizes) return OkStatus();
    pb::ScaleRequest scale;
    scale.set_trainers(sizes.trainers);
    scale.set_pservers(sizes.pservers);
    if (const Status scaled = master.Scale(scale).status(); !scaled.ok())
      LogWarning("the job keeps its sizes: ", Message(scaled));
    return OkStatus();
  };
  return RunMaster(plan, context, {.tend = steer});
}

// False if there is no need any more.
StatusOr<bool> AwaitPlace(const Control& control, const RoleContext& context,
                          const MemberOptions& options) {
  constexpr double kAskSeconds = 0.2;
  SystemClock clock;
  MasterTrail trail(options.master, context.access);
  for (double heard_seconds = clock.NowSeconds(); context.signal->number() == 0;
       context.signal->Await(kAskSeconds)) {
    const StatusOr<pb::JobStatus> status = trail.master()->GetStatus({});
    if (status.ok()) {
      if (EndNotice::Is(*status)) return false;
      heard_seconds = clock.NowSeconds();
      const int places = options.role == pb::TRAINER ? status->trainers() : status->pservers();
      if (!status->places().empty() && options.index < places) return true;
    } else if (options.has_job_ended()) {
      return false;
    } else if (clock.NowSeconds() - heard_seconds > control.grace_seconds) {
      return Annotate(status.status(),
                      Cat("gave up on the master after ", control.grace_seconds, " s"));
    }
  }
  return false;
}

}  // namespace

StatusOr<int> RunControlledMaster(const std::string& control_file, const JobRequest& request,
                                  const RoleContext& context) {
  OARLOCK_ASSIGN(const Control control, ReadControl(control_file));
  Json end = ReadEnd(control);
  while (end.is_null()) {
    StatusOr<int> outcome = RunMasterOnce(control_file, request, context);
    context.monitor->Clear();
    if (absl::IsPermissionDenied(outcome.status())) return outcome;  // The job is another master's.
    if (outcome.value_or(0) == kPaused) {
      if (context.signal->number() != 0) return outcome;
      LogInfo("a process was asked to go; the job goes on from the checkpoint");
      continue;
    }
    end = EndOf(control, outcome);
    // A run that was refused has not made the folder. If that fails, so does the next call.
    MakePrivateFolder(control.job_dir).IgnoreError();
    const Status recorded = AnyStorage().Replace(EndPath(control), Dump(end) + "\n");
    if (recorded.ok()) break;
    LogWarning(Message(recorded));
    AnnounceEnd(context);
  }
  if (!control.result_file.empty()) std::ofstream(control.result_file) << Dump(end);
  const int exit_status = end["exit_status"];
  if (!end["error"].is_string()) return exit_status;
  return ErrorOfExit(exit_status, end["error"].get<std::string>());
}

StatusOr<int> RunControlledMember(const std::string& control_file, const RoleContext& context,
                                  MemberOptions options) {
  OARLOCK_ASSIGN(const Control control, ReadControl(control_file));
  SystemClock clock;
  double next_look_seconds = 0;
  bool has_ended = false;
  options.has_job_ended = [&] {
    if (has_ended || clock.NowSeconds() < next_look_seconds) return has_ended;
    next_look_seconds = clock.NowSeconds() + kLookSeconds;
    return has_ended = !ReadEnd(control).is_null();
  };
  for (;;) {
    const StatusOr<bool> has_place = AwaitPlace(control, context, options);
    if (!has_place.ok()) {
      LogWarning(Message(has_place.status()));
      return kAbandoned;
    }
    if (!*has_place) return context.signal->number() == 0 ? 0 : 128 + context.signal->number();
    const Status left = RunMember(context, options).status();
    context.monitor->Clear();
    // The sizes may have changed just as it joined, and then it was refused.
    const Control now = ReadControl(control_file).value_or(control);
    OARLOCK_TRY(options.index < (options.role == pb::TRAINER ? now.trainers : now.pservers)
                    ? left
                    : OkStatus());
  }
}

}  // namespace oarlock
