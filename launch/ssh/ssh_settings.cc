#include "launch/ssh/ssh_settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include "base/path.h"

namespace oarlock {
namespace {

constexpr std::string_view kFlags = "46Cqv";
constexpr std::array kOptions = {"AddressFamily",
                                 "Ciphers",
                                 "Compression",
                                 "ConnectionAttempts",
                                 "ConnectTimeout",
                                 "IdentitiesOnly",
                                 "IdentityFile",
                                 "LogLevel",
                                 "Port",
                                 "ServerAliveCountMax",
                                 "ServerAliveInterval",
                                 "TCPKeepAlive",
                                 "User"};

// All that base/s3 reads.
constexpr std::array kS3Variables = {"AWS_ACCESS_KEY_ID",    "AWS_SECRET_ACCESS_KEY",
                                     "AWS_SESSION_TOKEN",    "AWS_WEB_IDENTITY_TOKEN_FILE",
                                     "AWS_ROLE_ARN",         "AWS_ROLE_SESSION_NAME",
                                     "AWS_REGION",           "AWS_DEFAULT_REGION",
                                     "AWS_ENDPOINT_URL",     "AWS_ENDPOINT_URL_S3",
                                     "AWS_ENDPOINT_URL_STS", "AWS_CA_BUNDLE",
                                     "AWS_MAX_ATTEMPTS"};

// The user's own ProxyCommand may put a value such as the user's name into a shell's command line.
bool IsPlain(std::string_view value) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("@.,_-/~").find(c) != std::string_view::npos;
  };
  return !value.empty() && value[0] != '-' && std::ranges::all_of(value, is_plain);
}

// Of -o: NAME=VALUE, or NAME VALUE.
bool IsHarmless(std::string_view setting) {
  const size_t gap = setting.find_first_of("= ");
  const auto is_it = [&](const char* name) {
    return FoldCase(name) == FoldCase(setting.substr(0, gap));
  };
  return gap != std::string_view::npos && std::ranges::any_of(kOptions, is_it) &&
         IsPlain(setting.substr(gap + 1));
}

bool IsHarmless(char flag, std::string_view value) {
  if (flag == 'o') return IsHarmless(value);
  return flag == 'i' ? !value.empty() : IsPlain(value);
}

Status Refusal(const std::string& option) {
  return Mistake("cluster.ssh_options may not have ", Quote(option),
                 ", as a job file must not make ssh run commands or change whom it trusts. Put it ",
                 "in ~/.ssh/config. A job file may give -4, -6, -C, -q, -v, -i FILE, -l USER, ",
                 "-p PORT, and -o NAME=VALUE for ", absl::StrJoin(kOptions, ", "));
}

bool UsesS3(const pb::Job& job, const std::string& job_dir) {
  const pb::DataConfig& data = job.data();
  const auto is_in_s3 = [](const std::string& path) { return SchemeOf(path) == "s3://"; };
  return is_in_s3(job_dir) || is_in_s3(job.train().init_from()) ||
         is_in_s3(job.model().program()) || std::ranges::any_of(data.train(), is_in_s3) ||
         std::ranges::any_of(data.eval(), is_in_s3) ||
         std::ranges::any_of(data.sparse(), is_in_s3, &pb::SparseColumn::init_from);
}

}  // namespace

Status CheckSshOptions(const std::vector<std::string>& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word.size() < 2 || word[0] != '-') return Refusal(word);
    if (word.find_first_not_of(kFlags, 1) == std::string::npos) continue;
    if (std::string_view("ilop").find(word[1]) == std::string_view::npos) return Refusal(word);
    const bool is_apart = word.size() == 2 && i + 1 < arguments.size();
    const std::string value = is_apart ? arguments[++i] : word.substr(2);
    if (!IsHarmless(word[1], value)) return Refusal(Cat(word.substr(0, 2), " ", value));
  }
  return OkStatus();
}

Variables VariablesForHosts(const pb::Job& job, const std::string& job_dir, Variables cluster_env) {
  Variables variables = std::move(cluster_env);
  // The hosts must use the launcher's store, and a job file must not send its keys to another.
  std::erase_if(variables, [](const auto& variable) { return variable.first.starts_with("AWS_"); });
  const bool uses_s3 = UsesS3(job, job_dir);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const bool is_for_s3 = std::ranges::count(kS3Variables, name) > 0;
    if (is_for_s3 ? uses_s3 : name.starts_with("NCCL_") || name == "OARLOCK_LOG_FORMAT")
      variables.emplace(name, text.substr(std::min(name.size() + 1, text.size())));
  }
  return variables;
}

}  // namespace oarlock
