#include "runtime/security.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include <absl/strings/ascii.h>

#include "rpc/endpoint.h"
#include "runtime/job_folder.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::pair<const char*, std::string TlsIdentity::*>, 3> kTlsFiles = {
    {{"/ca.crt", &TlsIdentity::authority},
     {"/tls.crt", &TlsIdentity::certificate},
     {"/tls.key", &TlsIdentity::key}}};

std::string SecretPath(const std::string& job_dir) {
  return LocalDir(job_dir) + "/.oarlock-secret";
}

// Empty unless the file holds what JobSecret::Make gives.
std::string SecretIn(const Descriptor& file) {
  constexpr ssize_t kDigits = 64;
  std::string text(kDigits + 1, '\0');
  if (read(file.get(), text.data(), text.size()) != kDigits) return "";
  text.pop_back();
  return std::ranges::all_of(text, absl::ascii_isxdigit) ? text : "";
}

Descriptor OpenSecret(const std::string& job_dir) {
  return Descriptor(
      open(SecretPath(job_dir).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

bool IsPrivate(const Descriptor& file) {
  struct stat info{};
  return fstat(file.get(), &info) == 0 && info.st_uid == geteuid() &&
         info.st_mode == (S_IFREG | S_IRUSR | S_IWUSR);
}

// No one else can read it at any moment, and it appears whole.
Status WritePrivate(const std::string& path, std::string_view bytes,
                    int (*publish)(const char*, const char*)) {
  std::error_code error;
  fs::create_directories(fs::path(path).parent_path(), error);
  std::string aside = fs::path(path).replace_filename(".partial-XXXXXX");
  const Descriptor fd(mkstemp(aside.data()));
  const bool ok = fd.valid() && write(fd.get(), bytes.data(), bytes.size()) == std::ssize(bytes) &&
                  publish(aside.c_str(), path.c_str()) == 0;
  Status status = ok ? OkStatus() : SystemError("create", path);
  unlink(aside.c_str());
  return status;
}

}  // namespace

StatusOr<TlsIdentity> ReadTlsFolder(const std::string& folder) {
  TlsIdentity identity;
  for (const auto& [name, member] : kTlsFiles) {
    StatusOr<std::string> text = LocalStorage().ReadAll(folder + name);
    if (!text.ok()) return Mistake("--tls: ", Message(text.status()));
    identity.*member = *std::move(text);
  }
  OARLOCK_TRY(Annotate(CheckTlsIdentity(identity), "--tls " + folder));
  return identity;
}

Status WriteTlsFolder(const std::string& folder, const TlsIdentity& identity) {
  for (const auto& [name, member] : kTlsFiles) {
    OARLOCK_TRY(WritePrivate(folder + name, identity.*member, rename));
  }
  return OkStatus();
}

bool HoldsTlsFiles(const std::string& folder) {
  return std::ranges::any_of(
      kTlsFiles, [&](const auto& file) { return LocalStorage().Stat(folder + file.first).ok(); });
}

StatusOr<Access> Security::Load() const {
  if (tls) return Access{.tls = tls};
  if (tls_folder.empty())
    return insecure ? Access() : Access{.secret = std::make_shared<JobSecret>()};
  if (insecure) return Mistake("give --tls or --insecure, not both");
  OARLOCK_ASSIGN(TlsIdentity identity, ReadTlsFolder(tls_folder));
  return Access{.tls = std::move(identity)};
}

Status Security::CheckListen(const std::string& host) const {
  if (insecure || tls || !tls_folder.empty() || IsLoopback(host)) return OkStatus();
  return Mistake("--listen ", host, " is beyond loopback, and traffic would be neither ",
                 "authenticated nor encrypted; give --tls, with a folder from `oarlock certs`, or ",
                 "on a network that you trust, add --insecure");
}

std::string JobTlsFolder(const std::string& job_dir) { return LocalDir(job_dir) + "/.tls"; }

Status ForgetJobTls(const std::string& job_dir) {
  for (const auto& file : kTlsFiles) {
    OARLOCK_TRY(LocalStorage().Remove(JobTlsFolder(job_dir) + file.first));
  }
  rmdir(JobTlsFolder(job_dir).c_str());
  return OkStatus();
}

StatusOr<std::string> KeepSecret(const std::string& job_dir) {
  OARLOCK_ASSIGN(std::string secret, JobSecret::Make());
  const Status written = WritePrivate(SecretPath(job_dir), secret, link);
  if (written.ok()) return secret;
  OARLOCK_TRY(absl::IsAlreadyExists(written) ? OkStatus() : written);
  const Descriptor file = OpenSecret(job_dir);
  if (std::string kept = SecretIn(file); !kept.empty() && IsPrivate(file)) return kept;
  OARLOCK_TRY(WritePrivate(SecretPath(job_dir), secret, rename));
  return secret;
}

std::string ReadSecret(const std::string& job_dir) { return SecretIn(OpenSecret(job_dir)); }

void ForgetSecret(const std::string& job_dir) {
  LocalStorage().Remove(SecretPath(job_dir)).IgnoreError();
}

Access AccessTo(const std::string& job_dir, const Access& given) {
  if (given.tls) return given;
  if (StatusOr<TlsIdentity> kept = ReadTlsFolder(JobTlsFolder(job_dir)); kept.ok())
    return {.tls = *std::move(kept)};
  Access access{.secret = std::make_shared<JobSecret>()};
  access.secret->Set(ReadSecret(job_dir));
  return access;
}

}  // namespace oarlock
