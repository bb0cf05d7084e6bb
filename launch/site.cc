#include "launch/site.h"

namespace oarlock {

std::vector<std::string> ComputeFlags(const ComputeOptions& options) {
  return {"--threads",    Cat(options.threads), "--device",
          options.device, "--gpus-per-trainer", Cat(options.gpus)};
}

// The device is named, so that a restart cannot change it.
ThisMachine::ThisMachine(const Compute& compute, std::string tls_folder)
    : compute_{compute.threads(), compute.on_gpus() ? "cuda" : "cpu", std::max(compute.gpus(), 1)},
      tls_folder_(std::move(tls_folder)) {}

StatusOr<std::unique_ptr<Process>> ThisMachine::Start(const pb::ProcessStatus& place, int pservers,
                                                      std::vector<std::string> arguments, int log) {
  const auto add = [&](const std::vector<std::string>& more) {
    arguments.insert(arguments.end(), more.begin(), more.end());
  };
  if (place.role() == pb::PSERVER) add({"--threads", Cat(DefaultThreads(std::max(pservers, 1)))});
  if (place.role() == pb::TRAINER) add(ComputeFlags(compute_));
  if (!tls_folder_.empty()) add({"--tls", tls_folder_});
  return Child::Start({"", std::move(arguments)}, {.output = log, .errors = log});
}

int DefaultThreads(int trainers) { return std::max(UsableCores() / trainers, 1); }

}  // namespace oarlock
