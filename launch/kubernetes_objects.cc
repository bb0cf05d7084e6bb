#include "launch/kubernetes_objects.h"

#include <csignal>

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include "launch/process.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

// Null if anything on the way is missing.
Json At(const Json& object, const char* path) {
  const Json::json_pointer pointer(path);
  return object.contains(pointer) ? object[pointer] : Json();
}

std::string TextAt(const Json& object, const char* path) {
  const Json value = At(object, path);
  return value.is_string() ? value.get<std::string>() : "";
}

Json Condition(const Json& object, const char* type, const char* status = "True") {
  for (const Json& condition : At(object, "/status/conditions")) {
    if (At(condition, "/type") == type && At(condition, "/status") == status) return condition;
  }
  return {};
}

std::string RoleOf(const Json& object) {
  return TextAt(object, "/metadata/labels/app.kubernetes.io~1component");
}

void AddTrouble(const Json& pod, pb::JobStatus& status) {
  for (const Json& trouble : {Condition(pod, "PodScheduled", "False"),
                              At(pod, "/status/containerStatuses/0/state/waiting")}) {
    if (const std::string message = TextAt(trouble, "/message"); !message.empty())
      status.add_warnings(Cat("the pod ", TextAt(pod, "/metadata/name"), " waits: ", message));
  }
}

// `words` are the last of the master's last container: see launch/control.cc.
void AddEnd(const Json& job, const std::string& words, ReleaseState& state) {
  const Json end = Json::parse(words, nullptr, /*allow_exceptions=*/false);
  const Json failed = Condition(job, "Failed");
  const Json exit_status = end.is_object() ? At(end, "/exit_status") : Json();
  const bool is_stopped = exit_status == 128 + SIGINT;
  if (!failed.is_null() && !is_stopped) {
    state.status.set_state("failed");
    state.summary =
        exit_status.is_number_integer()
            ? ErrorOfExit(exit_status, TextAt(end, "/error"))
            : ErrorOfExit(1, Cat("the master's Job has failed: ", TextAt(failed, "/message"), "\n",
                                 absl::StripAsciiWhitespace(words)));
    return;
  }
  state.status.set_state(is_stopped ? "stopped" : "finished");
  if (exit_status.is_null() || At(end, "/summary/steps").is_null()) return;
  const Json& summary = end["summary"];
  state.summary = summary.dump(2);
  state.status.mutable_progress()->set_step(summary["steps"]);
  state.status.mutable_progress()->set_rows_trained(summary.value("rows_trained", int64_t{0}));
  state.status.set_checkpoint_step(summary["steps"]);
}

}  // namespace

StatusOr<ReleaseState> ReadRelease(const std::string& name, Json objects) {
  const auto created = [](const Json& object) {
    return TextAt(object, "/metadata/creationTimestamp");
  };
  std::sort(objects.begin(), objects.end(),
            [&](const Json& a, const Json& b) { return created(a) < created(b); });
  ReleaseState state;
  state.status.set_state("starting");
  state.status.set_checkpoint_step(-1);
  Json masters_job;
  std::string last_words;
  for (const Json& object : objects) {
    const std::string role = RoleOf(object);
    if (At(object, "/kind") == "Job") {
      if (role == "master") masters_job = object;
      continue;
    }
    const std::string pod = TextAt(object, "/metadata/name");
    const std::string index =
        TextAt(object, "/metadata/annotations/batch.kubernetes.io~1job-completion-index");
    state.pods.emplace_back(role == "master" ? role : Cat(role, "-", index), pod);
    AddTrouble(object, state.status);
    if (role != "master") continue;
    last_words = TextAt(object, "/status/containerStatuses/0/state/terminated/message");
    if (At(object, "/status/phase") != "Running") continue;
    state.master_pod = pod;
    state.is_master_ready = !Condition(object, "Ready").is_null();
  }
  if (masters_job.is_null()) return Error(StatusCode::kNotFound, "the release ", name, " is gone");
  state.in_namespace = TextAt(masters_job, "/metadata/namespace");
  state.status.set_job_dir(TextAt(masters_job, "/metadata/annotations/oarlock~1out"));
  if (!Condition(masters_job, "Complete").is_null() || !Condition(masters_job, "Failed").is_null())
    AddEnd(masters_job, last_words, state);
  return state;
}

}  // namespace oarlock
