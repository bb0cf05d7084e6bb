#pragma once

#include "proto/master.pb.h"
#include "runtime/compute.h"
#include "runtime/process.h"

namespace oarlock {

// Where a launcher starts a job's processes. The caller owns each process that it starts. Only one
// thread may call it, and that thread must outlive the processes. A failed start leaves no process,
// and the site stays usable.
class Site {
 public:
  virtual ~Site() = default;
  // Runs the role's command with `arguments`, and with what it needs there. Its output goes to
  // `log`.
  virtual StatusOr<std::unique_ptr<Process>> Start(const pb::ProcessStatus& place, int pservers,
                                                   std::vector<std::string> arguments, int log) = 0;
};

// The flags that give a trainer these options.
std::vector<std::string> ComputeFlags(const ComputeOptions& options);

// Starts each process as a child of this one.
class ThisMachine final : public Site {
 public:
  // `tls_folder` may be empty.
  ThisMachine(const Compute& compute, std::string tls_folder);

  StatusOr<std::unique_ptr<Process>> Start(const pb::ProcessStatus& place, int pservers,
                                           std::vector<std::string> arguments, int log) override;

 private:
  ComputeOptions compute_;
  std::string tls_folder_;
};

// The machine's cores, shared among the trainers. The number of pservers plays no part, as the
// number of threads can change how sums round.
int DefaultThreads(int trainers);

}  // namespace oarlock
