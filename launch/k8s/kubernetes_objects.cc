#include "launch/k8s/kubernetes_objects.h"

#include <csignal>
#include <map>

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include "runtime/process.h"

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

// What keeps the pod from running, if anything does.
std::string TroubleOf(const Json& pod) {
  const std::string name = TextAt(pod, "/metadata/name");
  for (const Json& wait : {Condition(pod, "PodScheduled", "False"),
                           At(pod, "/status/containerStatuses/0/state/waiting")}) {
    if (const std::string message = TextAt(wait, "/message"); !message.empty())
      return Cat("the pod ", name, " waits: ", message);
  }
  const Json end = At(pod, "/status/containerStatuses/0/state/terminated");
  const Json code = end.is_object() ? At(end, "/exitCode") : Json();
  // What the master ends with is the job's result.
  if (code.is_null() || code == 0 || code == 128 + SIGTERM || RoleOf(pod) == "master") return "";
  std::string words = TextAt(end, "/message");
  absl::StripAsciiWhitespace(&words);
  return Cat("the pod ", name, " ended with status ", code.dump(), ": ",
             code > 128 ? TextAt(end, "/reason") : words.substr(words.rfind('\n') + 1));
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
  std::map<std::string, Json> newest_pods;
  for (const Json& object : objects) {
    const std::string role = RoleOf(object);
    if (At(object, "/kind") == "Job") {
      state.roles.insert(role);
      if (role == "master") masters_job = object;
      continue;
    }
    const std::string pod = TextAt(object, "/metadata/name");
    const std::string index =
        TextAt(object, "/metadata/annotations/batch.kubernetes.io~1job-completion-index");
    state.pods.emplace_back(role == "master" ? role : Cat(role, "-", index), pod);
    newest_pods[state.pods.back().first] = object;
    if (role != "master") continue;
    last_words = TextAt(object, "/status/containerStatuses/0/state/terminated/message");
    if (At(object, "/status/phase") != "Running") continue;
    state.master_pod = pod;
    state.is_master_ready = !Condition(object, "Ready").is_null();
  }
  if (masters_job.is_null()) return Error(StatusCode::kNotFound, "the release ", name, " is gone");
  state.in_namespace = TextAt(masters_job, "/metadata/namespace");
  state.status.set_job_dir(TextAt(masters_job, "/metadata/annotations/oarlock~1out"));
  for (const auto& [process, pod] : newest_pods) {
    const std::string trouble = TroubleOf(pod);
    if (trouble.empty()) continue;
    state.status.add_warnings(trouble);
    state.troubled_roles.insert(RoleOf(pod));
  }
  if (!Condition(masters_job, "Complete").is_null() ||
      !Condition(masters_job, "Failed").is_null()) {
    AddEnd(masters_job, last_words, state);
  } else if (state.master_pod.empty() &&
             At(masters_job, "/metadata/annotations").contains(kEndedAnnotation)) {
    state.status.set_state("stopped");
  }
  return state;
}

}  // namespace oarlock
