// From a job file and flags to the chart's values.

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "base/any_storage.h"
#include "base/environment.h"
#include "base/hash.h"
#include "base/path.h"
#include "job/job_file.h"
#include "job/job_yaml.h"
#include "launch/k8s/kubernetes.h"
#include "runtime/job_folder.h"

namespace oarlock {
namespace {

using Json = nlohmann::json;

// With a role and an index, it must still fit a host name.
std::string ReleaseName(const std::string& job_dir) {
  constexpr size_t kMostLetters = 20;
  std::string name = "oarlock-";
  for (const char c : FoldCase(job_dir.substr(job_dir.rfind('/') + 1, kMostLetters))) {
    if (absl::ascii_isalnum(c)) {
      name += c;
    } else if (!name.ends_with('-')) {
      name += '-';
    }
  }
  return absl::StrFormat("%s%s%08x", name, name.ends_with('-') ? "" : "-", Hash64(job_dir) >> 32);
}

// Links on this machine mean nothing in the pods.
std::string DirInPods(const std::string& dir) {
  return dir.starts_with('/') ? NormalPath(dir) : CanonicalDir(dir);
}

StatusOr<std::vector<std::string>> Mounts(const Json& volumes) {
  std::vector<std::string> mounts;
  for (const Json& volume : volumes) {
    if (!volume.contains("mount") || !volume["mount"].is_string() || volume.size() != 2 ||
        !volume["mount"].get<std::string>().starts_with('/')) {
      return Mistake("each of cluster.volumes needs an absolute `mount` and one source, as in ",
                     "{mount: /data, persistentVolumeClaim: {claimName: data}}");
    }
    mounts.push_back(volume["mount"]);
    if (!mounts.back().ends_with('/')) mounts.back() += '/';
  }
  return mounts;
}

Status CheckMounted(std::string_view key, const std::string& path,
                    const std::vector<std::string>& mounts) {
  const auto holds = [&](const std::string& mount) { return (path + "/").starts_with(mount); };
  if (!AnyStorage().TraitsOf(path).is_mounted || std::ranges::any_of(mounts, holds))
    return OkStatus();
  return Mistake(key, ": the pods would not see ", path,
                 "; it must lie in a mount of cluster.volumes, or be an s3:// address");
}

// The pods read the job file from another folder.
Status AddFullPaths(const pb::Job& job, const std::string& folder,
                    const std::vector<std::string>& mounts, Json& overrides) {
  const auto add = [&](std::string_view key, const auto& entries, bool is_list) -> Status {
    Json paths = Json::array();
    for (const std::string& entry : entries) {
      paths.push_back(entry.starts_with('/') ? entry : FullPath(entry, folder));
      OARLOCK_TRY(CheckMounted(key, paths.back(), mounts));
    }
    if (!paths.empty()) overrides.push_back(Cat(key, "=", (is_list ? paths : paths[0]).dump()));
    return OkStatus();
  };
  OARLOCK_TRY(add("data.train", job.data().train(), true));
  OARLOCK_TRY(add("data.eval", job.data().eval(), true));
  OARLOCK_TRY(add("data.exclude", job.data().exclude(), true));
  if (!job.train().init_from().empty()) {
    OARLOCK_TRY(add("train.init_from", std::array{job.train().init_from()}, false));
  }
  for (const pb::SparseColumn& feature : job.data().sparse()) {
    OARLOCK_TRY(feature.init_from().empty()
                    ? OkStatus()
                    : CheckMounted("a feature's init_from", feature.init_from(), mounts));
  }
  if (!job.model().has_program()) return OkStatus();
  return add("model.program", std::array{job.model().program()}, false);
}

StatusOr<Release> Plan(const JobRequest& request, const ComputeOptions& compute) {
  AnyStorage storage;
  OARLOCK_ASSIGN(const JobText file, ReadJobText(storage, request.job_file));
  OARLOCK_ASSIGN(const WrittenJob written,
                 ParseJobYaml(file.text, request.job_file, request.overrides));
  const pb::Job& job = written.job;
  if (job.data().train().empty()) return Mistake("data.train is required: the files to train on");
  OARLOCK_TRY(CheckSizes({request.trainers, request.pservers}, job.train()));
  Json values = Json::parse(written.cluster);
  if (values.value("image", "").empty())
    return Mistake("--on k8s needs cluster.image, an image from deploy/Dockerfile");
  Release release{.job_dir = DirInPods(request.out), .in_namespace = values.value("namespace", "")};
  release.name = ReleaseName(release.job_dir);
  for (const char* key : {"namespace", "program", "ssh_options"}) values.erase(key);

  OARLOCK_ASSIGN(const auto mounts, Mounts(values.value("volumes", Json::array())));
  OARLOCK_TRY(CheckMounted("--out", release.job_dir, mounts));
  Json overrides = request.overrides;
  if (request.trace) overrides.push_back("train.trace=true");
  OARLOCK_TRY(AddFullPaths(job, file.folder, mounts, overrides));
  values.update({{"job", file.text},
                 {"set", overrides},
                 {"out", release.job_dir},
                 {"trainers", request.trainers},
                 {"pservers", request.pservers},
                 {"threads", compute.threads},
                 {"device", compute.device},
                 {"gpus_per_trainer", compute.gpus}});
  if (job.recovery().has_grace_seconds()) values["grace_seconds"] = job.recovery().grace_seconds();
  if (const std::string format = FromEnvironment({"OARLOCK_LOG_FORMAT"}); !format.empty())
    values["log_format"] = format;
  release.values = values.dump();
  return release;
}

}  // namespace

StatusOr<Release> PlanRelease(const JobRequest& request, const ComputeOptions& compute) {
  try {
    return Plan(request, compute);
  } catch (const Json::type_error&) {
    return Mistake("on Kubernetes, the job file, its paths and each --set must be UTF-8");
  }
}

}  // namespace oarlock
