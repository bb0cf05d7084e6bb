#include "launch/supervisor.h"

#include <fcntl.h>

#include <csignal>
#include <cstring>

#include "base/log.h"
#include "runtime/job_folder.h"

namespace oarlock {
namespace {

constexpr double kLongestGapSeconds = 2;

}  // namespace

std::string ProcessName(const pb::ProcessStatus& place) {
  return place.role() == pb::MASTER ? "master" : Cat(RoleName(place.role()), "-", place.index());
}

// A start may take long, on GPUs above all.
Supervised::Supervised(const MasterConfig& config, Site* site, pb::ProcessStatus place,
                       double check_seconds)
    : config_(config),
      site_(site),
      place_(std::move(place)),
      most_start_seconds_(std::max(config.job.recovery().grace_seconds() / 2, kLongestGapSeconds) +
                          2 * check_seconds) {}

Status Supervised::Start(std::vector<std::string> arguments, int pservers) {
  if (clock_.NowSeconds() < start_seconds_) return OkStatus();
  const std::string path = LogPath(config_.job_dir, ProcessName(place_));
  const Descriptor log(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!log.valid()) return SystemError("create", path);
  OARLOCK_ASSIGN(child_, site_->Start(place_, pservers, std::move(arguments), log.get()));
  watched_seconds_ = seen_seconds_ = clock_.NowSeconds();
  was_seen_ = false;
  return OkStatus();
}

bool Supervised::IsAmong(const pb::JobStatus& status) const {
  return std::ranges::any_of(status.processes(), [&](const pb::ProcessStatus& process) {
    return child_->pid() != 0
               ? process.pid() == child_->pid()
               : process.role() == place_.role() && process.index() == place_.index();
  });
}

Status Supervised::Bury(Process::End end) {
  constexpr int kMostDeaths = 8;
  constexpr double kPauseSeconds = 1;
  const bool is_lost = child_->pid() == 0 && end.signal != 0;
  const std::string how =
      is_lost ? "was killed, perhaps for lack of memory, or its host is out of reach; see " +
                    LogPath(config_.job_dir, ProcessName(place_))
              : Describe(end);
  child_.reset();
  // Its checks may be slower on its host, or by now. A member has only the grace period.
  if (std::exchange(was_killed_starting_, false) && place_.role() == pb::MASTER)
    most_start_seconds_ *= 2;
  const bool left = end.signal == 0 && (end.exit_status == 0 || end.exit_status > 128);
  if (left) return OkStatus();
  // Once, a neighbour may have been to blame. A replay that gets a step further mends nothing.
  if ((end.lacked_memory || how.find(kShortageMark) != std::string::npos) && ++shortages_ > 1)
    return Error(StatusCode::kResourceExhausted, ProcessName(place_), " ", how);
  const double now = clock_.NowSeconds();
  if (deaths_++ == 0) first_death_seconds_ = now;
  if (is_lost && deaths_ > 1) start_seconds_ = now + kPauseSeconds;
  // A host may come back within the grace period, and after that the master decides.
  const bool may_return =
      is_lost && (place_.role() != pb::MASTER ||
                  now - first_death_seconds_ < config_.job.recovery().grace_seconds());
  if (deaths_ > kMostDeaths && !may_return)
    return Error(StatusCode::kInternal, ProcessName(place_), " keeps dying; last it ", how);
  if (!is_lost || deaths_ == 1) LogWarning(ProcessName(place_), " ", how);
  return OkStatus();
}

void Supervised::Watch(bool seen) {
  const double now = clock_.NowSeconds();
  // If this process was suspended, or the master was, nothing is known of that time.
  const bool was_away = now - std::exchange(watched_seconds_, now) > kLongestGapSeconds;
  if (seen || was_away) seen_seconds_ = now;
  was_seen_ |= seen;
  const double most_seconds =
      was_seen_ ? MostSilentSeconds(config_.job.recovery()) : most_start_seconds_;
  if (child_ == nullptr || now - seen_seconds_ <= most_seconds) return;
  was_killed_starting_ = !was_seen_;
  child_->Signal(SIGKILL);
}

std::string Supervised::Describe(Process::End end) const {
  const std::string path = LogPath(config_.job_dir, ProcessName(place_));
  if (end.lacked_memory) {
    return "was killed by the kernel for lack of memory. Give the job more memory, and run it "
           "again: it goes on from its last checkpoint";
  }
  if (end.signal != 0) {
    return Cat("was killed by signal ", end.signal, " (", strsignal(end.signal), "); see ", path);
  }
  std::string log = LocalStorage().ReadAll(path).value_or("");
  if (log.ends_with('\n')) log.pop_back();
  return Cat("ended with status ", end.exit_status, "; ", path,
             " ends with: ", log.substr(log.rfind('\n') + 1));
}

Status Supervisor::Collect() {
  for (auto& [name, member] : members_) {
    const std::optional<Process::End> end =
        member.child() != nullptr ? member.child()->Poll() : std::nullopt;
    OARLOCK_TRY(end ? member.Bury(*end) : OkStatus());
  }
  return OkStatus();
}

StatusOr<bool> Supervisor::Fill(const pb::JobStatus& status) {
  const bool progressed = status.progress().step() > furthest_step_;
  if (progressed) furthest_step_ = status.progress().step();
  for (auto& [name, member] : members_) {
    if (progressed) member.NoteProgress();
    if (member.child() == nullptr) continue;
    member.Watch(member.IsAmong(status));
  }
  for (const pb::ProcessStatus& place : status.places()) {
    const bool is_here = place.role() == pb::TRAINER ? has_first_trainer_ && place.index() == 0
                                                     : place.index() == kMastersPserver;
    if (is_here) continue;
    Supervised& member =
        members_.try_emplace(ProcessName(place), config_, site_, place).first->second;
    if (member.child() != nullptr) continue;
    OARLOCK_TRY(member.Start(
        {RoleName(place.role()), "--master", config_.job_dir, "--index", Cat(place.index())},
        status.pservers()));
  }
  return progressed;
}

void Supervisor::AwaitEnd() {
  constexpr double kLeaveSeconds = 1;
  SystemClock clock;
  const double deadline = clock.NowSeconds() + kLeaveSeconds;
  for (auto& [name, member] : members_) {
    while (member.child() != nullptr && !member.child()->Poll() && clock.NowSeconds() < deadline)
      clock.Sleep(0.002);
  }
}

}  // namespace oarlock
