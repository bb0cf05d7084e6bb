// A job's certificates and secret, as files.
#pragma once

#include "rpc/access.h"

namespace oarlock {

// The folder holds ca.crt, tls.crt and tls.key, as a Kubernetes secret of its kind does.
StatusOr<TlsIdentity> ReadTlsFolder(const std::string& folder);
// Only the owner can read the files. Existing ones are replaced.
Status WriteTlsFolder(const std::string& folder, const TlsIdentity& identity);
bool HoldsTlsFiles(const std::string& folder);

// What the flags --tls and --insecure say.
struct Security {
  // Without TLS, its secret is still to be set.
  StatusOr<Access> Load() const;
  // A Mistake if anyone on the network could call a server on `host`, and that was not asked for.
  Status CheckListen(const std::string& host) const;

  std::string tls_folder;
  std::optional<TlsIdentity> tls;  // In place of the folder.
  bool insecure = false;
};

// Where a launcher keeps the certificates of a running job, for its processes and for commands.
std::string JobTlsFolder(const std::string& job_dir);
Status ForgetJobTls(const std::string& job_dir);

// Makes the job's secret, unless it has one that only this user can know.
StatusOr<std::string> KeepSecret(const std::string& job_dir);
// Empty if there is none, or it is another user's.
std::string ReadSecret(const std::string& job_dir);
void ForgetSecret(const std::string& job_dir);

// For calling that job: `given` if it has certificates, or else what the job's folder holds.
Access AccessTo(const std::string& job_dir, const Access& given);

}  // namespace oarlock
