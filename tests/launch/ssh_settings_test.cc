#include "launch/ssh/ssh_settings.h"

#include <absl/cleanup/cleanup.h>

#include "job/job_yaml.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using Words = std::vector<std::string>;

TEST(SshOptionsTest, OnlyKnownOnesPass) {
  Must(CheckSshOptions({"-4Cv", "-p", "22", "-lme", "-i", "/a key", "-o", "connecttimeout=3",
                        "-oServerAliveInterval 5"}));
  for (const Words& words : std::vector<Words>{{"-o", "ProxyCommand=x"},
                                               {"-oLocalCommand x"},
                                               {"-vo", "KnownHostsCommand=x"},
                                               {"-o", "Port=1\nProxyCommand=x"},
                                               {"-o", "UserKnownHostsFile=x"},
                                               {"-o", "StrictHostKeyChecking=no"},
                                               {"-o", "SendEnv=AWS_SESSION_TOKEN"},
                                               {"-l", "$(x)"},
                                               {"-F", "config"},
                                               {"-I", "library.so"},
                                               {"-E", "log"},
                                               {"-J", "host"},
                                               {"-A"},
                                               {"-i"},
                                               {"host"},
                                               {"--"}}) {
    EXPECT_THAT(CheckSshOptions(words), IsMistake("~/.ssh/config")) << words[0];
  }
}

TEST(SshVariablesTest, KeysGoOnlyToAJobThatUsesS3) {
  const Variables own = {{"AWS_SESSION_TOKEN", "token"}, {"AWS_BEARER_TOKEN_BEDROCK", "other"}};
  for (const auto& [name, value] : own) setenv(name.c_str(), value.c_str(), 1);
  const absl::Cleanup tidy = [&] {
    for (const auto& [name, value] : own) unsetenv(name.c_str());
  };
  const auto sent = [](const std::string& yaml, const std::string& job_dir = "/run") {
    return VariablesForHosts(Must(ParseJobYaml(yaml, "job", {})).job, job_dir,
                             {{"NOTE", "a"}, {"AWS_ENDPOINT_URL_STS", "elsewhere"}});
  };
  EXPECT_FALSE(sent("data: {train: /rows}").contains("AWS_SESSION_TOKEN"));
  for (Variables variables :
       {sent("{}", "s3://b/run"), sent("data: {train: [/rows, s3://b/rows]}"),
        sent("data: {eval: s3://b/rows}"), sent("train: {init_from: s3://b/run}"),
        sent("data: {sparse: {name: a, init_from: s3://b/a}}"),
        sent("model: {program: s3://b/m}")}) {
    EXPECT_EQ(variables["AWS_SESSION_TOKEN"], "token");
    EXPECT_EQ(variables["NOTE"], "a");
    EXPECT_NE(variables["AWS_ENDPOINT_URL_STS"], "elsewhere");
    EXPECT_FALSE(variables.contains("AWS_BEARER_TOKEN_BEDROCK"));
  }
}

}  // namespace
}  // namespace oarlock
