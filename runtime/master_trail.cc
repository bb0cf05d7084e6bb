#include "runtime/master_trail.h"

#include "base/path.h"
#include "rpc/grpc.h"
#include "runtime/job_folder.h"
#include "runtime/security.h"

namespace oarlock {

MasterTrail::MasterTrail(const std::string& where, Access access) : access_(std::move(access)) {
  constexpr double kTimeoutSeconds = 10;
  const bool is_folder =
      where.find(':') == std::string::npos || !SchemeOf(where).empty() || storage_.IsFolder(where);
  if (is_folder) job_dir_ = CanonicalDir(where);
  // No server has port 0.
  master_ = ConnectMaster(is_folder ? "127.0.0.1:0" : where, access_, kTimeoutSeconds);
  Follow("");
}

void MasterTrail::Follow(const std::string& joined_dir) {
  constexpr double kSlowPauseSeconds = 0.5;
  const bool is_new = !joined_dir.empty() && std::exchange(job_dir_, joined_dir) != joined_dir;
  if (job_dir_.empty() || !(is_new || master_->IsOutOfReach())) return;
  if (clock_.NowSeconds() < next_look_seconds_) return;
  if (storage_.TraitsOf(job_dir_).is_slow)
    next_look_seconds_ = clock_.NowSeconds() + kSlowPauseSeconds;
  // The secret is there before the address.
  const std::optional<MasterContact> contact = FindMaster(storage_, job_dir_);
  if (!contact) return;
  if (access_.secret != nullptr) access_.secret->Set(ReadSecret(job_dir_));
  if (master_->IsOutOfReach()) master_->MoveTo(contact->address);
}

}  // namespace oarlock
