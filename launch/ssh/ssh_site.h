#pragma once

#include "launch/site.h"
#include "launch/ssh/host_list.h"
#include "launch/ssh/tether.h"
#include "preflight/preflight.h"

namespace oarlock {

// Hosts that the system's ssh reaches. Each process has a connection of its own, so the site owns
// only settings. A host that is out of reach does not fail Start: its process ends as if killed.
class SshSite final : public Site {
 public:
  // First checks, on every host, the program's release, the data, and the job's folder.
  static StatusOr<std::unique_ptr<SshSite>> Open(std::vector<Host> hosts, const JobPlan& plan,
                                                 const std::string& cluster_json,
                                                 const ComputeOptions& compute,
                                                 const TlsIdentity& tls);

  StatusOr<std::unique_ptr<Process>> Start(const pb::ProcessStatus& place, int pservers,
                                           std::vector<std::string> arguments, int log) override;
  int threads() const { return compute_.threads; }

 private:
  SshSite() = default;
  Command Ssh(const Host& host, const std::string& script) const;
  Status CheckHosts(const MasterConfig& config, const std::string& token_path);
  Status TakeAnswer(size_t host, const std::string& answer);
  // Of the job as it began.
  StatusOr<int> CountOn(size_t host, pb::Role role) const;
  int CountOf(pb::Role role) const;

  std::vector<Host> hosts_;
  std::vector<int> cores_;
  std::string program_;
  std::vector<std::string> options_;
  Sizes sizes_;
  ComputeOptions compute_;
  Orders orders_;  // What all processes share.
};

// What a host says when it is checked: a Mistake unless it sees each file with its size. The
// arguments are a size and a path in turn.
StatusOr<std::string> AnswerCheck(std::span<const std::string> arguments);

}  // namespace oarlock
