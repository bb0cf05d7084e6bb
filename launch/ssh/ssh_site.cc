#include "launch/ssh/ssh_site.h"

#include <random>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "base/any_storage.h"
#include "base/environment.h"
#include "base/module.h"
#include "launch/ssh/ssh_settings.h"
#include "launch/supervisor.h"
#include "rpc/endpoint.h"

namespace oarlock {
namespace {

constexpr std::string_view kAnswerMark = "oarlock-host ";

// The first, the last, and some between.
Status AddSomeFiles(Storage& storage, const std::vector<std::string>& paths,
                    std::vector<std::string>& arguments) {
  constexpr size_t kMostGaps = 50;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (i % (paths.size() / kMostGaps + 1) != 0 && i + 1 < paths.size()) continue;
    OARLOCK_ASSIGN(const FileInfo info, storage.Stat(paths[i]));
    arguments.insert(arguments.end(), {Cat(info.bytes), paths[i]});
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::string> AnswerCheck(std::span<const std::string> arguments) {
  AnyStorage storage;
  for (; arguments.size() >= 2; arguments = arguments.subspan(2)) {
    const std::string& path = arguments[1];
    const StatusOr<FileInfo> info = storage.Stat(path);
    const Status readable = info.ok() ? storage.Open(path).status() : info.status();
    if (!readable.ok() || Cat(info->bytes) != arguments[0]) {
      return Mistake(readable.ok() ? path + " has another size here" : Message(readable),
                     ". Every host must see the data and the job's folder at the launcher's paths");
    }
  }
  // The client's address and port, and then this host's.
  std::vector<std::string> connection = absl::StrSplit(FromEnvironment({"SSH_CONNECTION"}), ' ');
  connection.resize(3);
  return Cat(kAnswerMark, kVersion, " ", UsableCores(), " ", connection[2], "\n");
}

Command SshSite::Ssh(const Host& host, const std::string& script) const {
  // Of an option that is given twice, ssh takes the first.
  Command command{"ssh", options_};
  for (const char* option : {"BatchMode=yes", "ConnectTimeout=10", "LogLevel=ERROR"})
    command.arguments.insert(command.arguments.end(), {"-o", option});
  command.arguments.insert(command.arguments.end(), {"-T", "--", host.destination, script});
  return command;
}

Status SshSite::TakeAnswer(size_t host, const std::string& answer) {
  // A login script may have printed something first.
  const size_t mark = answer.rfind(kAnswerMark);
  const std::vector<std::string> words =
      absl::StrSplit(mark == std::string::npos ? "" : answer.substr(mark), absl::ByAnyChar(" \n"));
  if (words.size() < 4 || !absl::SimpleAtoi(words[2], &cores_[host]))
    return Mistake(program_, " is not Oarlock: it says ", Quote(answer));
  if (words[1] != kVersion)
    return Mistake(program_, " is of release ", Escape(words[1]), ", and this is ", kVersion);
  std::string& address = hosts_[host].address;
  if (address.empty()) address = words[3];
  if (address.empty()) return Mistake("sshd does not tell its address; add address=ADDRESS");
  return OkStatus();
}

Status SshSite::CheckHosts(const MasterConfig& config, const std::string& token_path) {
  constexpr double kTimeoutSeconds = 60;
  constexpr size_t kHostsAtOnce = 32;
  AnyStorage storage;
  Orders orders = orders_;
  orders.arguments = {"check"};
  for (const auto& paths : {config.train_files, config.eval_files, {token_path}}) {
    OARLOCK_TRY(AddSomeFiles(storage, paths, orders.arguments));
  }
  for (size_t first = 0; first < hosts_.size(); first += kHostsAtOnce) {
    std::vector<ToolRun> runs;
    for (size_t i = first; i < std::min(first + kHostsAtOnce, hosts_.size()); ++i) {
      OARLOCK_ASSIGN(ToolRun run,
                     ToolRun::Start(Ssh(hosts_[i], ShellQuote(program_) + " tethered check"),
                                    orders.ToLine()));
      runs.push_back(std::move(run));
    }
    for (size_t i = 0; i < runs.size(); ++i) {
      const StatusOr<std::string> answer = runs[i].Finish(kTimeoutSeconds);
      const Status status = answer.ok() ? TakeAnswer(first + i, *answer) : answer.status();
      if (!status.ok())
        return Mistake("the host ", hosts_[first + i].destination, ": ", Message(status));
    }
  }
  const auto is_loopback = [](const Host& host) { return IsLoopback(host.address); };
  const auto local = std::ranges::find_if(hosts_, is_loopback);
  if (local == hosts_.end() || std::ranges::all_of(hosts_, is_loopback)) return OkStatus();
  return Mistake("the other hosts cannot reach ", local->destination, " at ", local->address,
                 "; add address=ADDRESS to its line");
}

int SshSite::CountOf(pb::Role role) const {
  if (role == pb::MASTER) return 1;
  return role == pb::TRAINER ? sizes_.trainers : sizes_.pservers;
}

StatusOr<int> SshSite::CountOn(size_t host, pb::Role role) const {
  int count = 0;
  for (int index = 0; index < CountOf(role); ++index) {
    OARLOCK_ASSIGN(const size_t own, HostOf(hosts_, role, index, CountOf(role)));
    count += own == host ? 1 : 0;
  }
  return count;
}

StatusOr<std::unique_ptr<SshSite>> SshSite::Open(std::vector<Host> hosts, const JobPlan& plan,
                                                 const std::string& cluster_json,
                                                 const ComputeOptions& compute,
                                                 const TlsIdentity& tls) {
  const MasterConfig& config = plan.config;
  const auto cluster = nlohmann::json::parse(cluster_json);
  std::unique_ptr<SshSite> site(new SshSite());
  site->hosts_ = std::move(hosts);
  site->cores_.resize(site->hosts_.size());
  site->program_ = cluster.value("program", InstalledPath("bin/oarlock"));
  site->options_ = cluster.value("ssh_options", std::vector<std::string>());
  OARLOCK_TRY(CheckSshOptions(site->options_));
  if (site->program_.starts_with('-'))
    return Mistake("cluster.program must be a path, not ", Quote(site->program_));
  site->sizes_ = config.sizes;
  site->compute_ = compute;
  site->orders_ = {{},
                   VariablesForHosts(config.job, config.job_dir, cluster.value("env", Variables())),
                   tls,
                   MostSilentSeconds(config.job.recovery())};
  for (const pb::Role role : {pb::MASTER, pb::PSERVER, pb::TRAINER}) {
    OARLOCK_TRY(site->CountOn(0, role).status());
  }

  AnyStorage storage;
  const std::string token_path = Cat(config.job_dir, "/.check-", std::random_device()());
  OARLOCK_TRY(storage.Replace(token_path, "shared"));
  const absl::Cleanup tidy = [&] { storage.Remove(token_path).IgnoreError(); };
  OARLOCK_TRY(site->CheckHosts(config, token_path));
  if (compute.threads > 0) return site;
  // One number for all, as a step waits for its slowest trainer.
  int& threads = site->compute_.threads = INT32_MAX;
  for (size_t host = 0; host < site->hosts_.size(); ++host) {
    const int trainers = *site->CountOn(host, pb::TRAINER);
    if (trainers > 0) threads = std::clamp(site->cores_[host] / trainers, 1, threads);
  }
  return site;
}

StatusOr<std::unique_ptr<Process>> SshSite::Start(const pb::ProcessStatus& place, int /*pservers*/,
                                                  std::vector<std::string> arguments, int log) {
  OARLOCK_ASSIGN(const size_t position,
                 HostOf(hosts_, place.role(), place.index(), CountOf(place.role())));
  const Host& host = hosts_[position];
  std::vector<std::string> more = {"--listen", Endpoint{host.address}.ToString()};
  if (place.role() == pb::TRAINER) {
    more = ComputeFlags(compute_);
    more.insert(more.end(), {"--listen", host.address});
  } else if (place.role() == pb::PSERVER) {
    OARLOCK_ASSIGN(const int pservers, CountOn(position, pb::PSERVER));
    more.insert(more.end(),
                {"--threads", Cat(std::max(cores_[position] / std::max(pservers, 1), 1))});
  }
  Orders orders = orders_;
  orders.arguments = std::move(arguments);
  orders.arguments.insert(orders.arguments.end(), more.begin(), more.end());
  return TetheredProcess::Start(
      Ssh(host, Cat("exec ", ShellQuote(program_), " tethered ", ProcessName(place))), orders, log);
}

}  // namespace oarlock
