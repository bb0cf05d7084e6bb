#pragma once

#include "base/any_storage.h"
#include "base/clock.h"
#include "rpc/access.h"
#include "rpc/master_api.h"

namespace oarlock {

// A member's way to its master, whom it looks up in the job's folder when out of reach. It
// owns the connection, which any thread may call. Only one thread may call Follow and job_dir. A
// look that fails changes nothing, and the next Follow looks again.
class MasterTrail {
 public:
  // `where` is an address, or the job's folder. The secret of `access` is set once it can be read.
  MasterTrail(const std::string& where, Access access);

  RemoteMaster* master() const { return master_.get(); }
  // Empty if it is not known yet. With it, a member cannot join another job at a stale address.
  const std::string& job_dir() const { return job_dir_; }

  // Call it often. `joined_dir` may be empty.
  void Follow(const std::string& joined_dir);

 private:
  AnyStorage storage_;
  SystemClock clock_;
  Access access_;
  std::string job_dir_;
  std::unique_ptr<RemoteMaster> master_;
  double next_look_seconds_ = 0;
};

}  // namespace oarlock
