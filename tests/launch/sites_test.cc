// What a launcher reads about where to run: the host list, and the job file's cluster section.
#include "base/random.h"
#include "job/job_yaml.h"
#include "launch/ssh/host_list.h"
#include "runtime/process.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

TEST(HostListTest, NeighboursShareAHostOfTheirRole) {
  const std::vector<Host> hosts =
      Must(ParseHostList("\xEF\xBB\xBF# ours\r\nme@head master pserver\r\n\r\n a\ttrainer "
                         "address=::1 # fast\nb Trainer",
                         "hosts"));
  ASSERT_EQ(hosts.size(), 3);
  EXPECT_EQ(hosts[0].destination, "me@head");
  EXPECT_EQ(hosts[1].address, "::1");
  std::vector<size_t> places(6);
  for (int i = 0; i < 6; ++i) places[i] = Must(HostOf(hosts, pb::TRAINER, i, /*count=*/4));
  EXPECT_THAT(places, testing::ElementsAre(1, 1, 2, 2, 1, 2));
  EXPECT_THAT(HostOf({hosts[1]}, pb::MASTER, 0, 1).status(),
              Fails(StatusCode::kInvalidArgument, "takes a master"));
}

TEST(HostListTest, AMistakeNamesItsLine) {
  for (const auto& [text, words] :
       {std::pair{"a\n-oProxyCommand=x", "hosts:2: '-oProxyCommand=x' is no host"},
        {"a slots=4", "hosts:1: expected master"},
        {"a,b", "is no host"},
        {"me@-x", "is no host"},
        {"# none", "lists no host"}}) {
    EXPECT_THAT(ParseHostList(text, "hosts").status(), Fails(StatusCode::kInvalidArgument, words));
  }
}

TEST(ShellQuoteTest, AnyTextComesThroughAShell) {
  constexpr std::string_view kLetters = "a '\"\\$`\n*;(~\xFF";
  Random random({1});
  std::string script = "printf '%s|'";
  std::string expected;
  for (int word = 0; word < 200; ++word) {
    std::string text(random.Next() % 8, ' ');
    for (char& c : text) c = kLetters[random.Next() % kLetters.size()];
    script += " " + ShellQuote(text);
    expected += text + "|";
  }
  EXPECT_EQ(Must(Must(ToolRun::Start({"sh", {"-c", script}})).Finish(60)), expected);
}

TEST(ClusterSectionTest, ValuesKeepTheirKindsAndOverridesMerge) {
  const WrittenJob written =
      Must(ParseJobYaml("cluster: {image: 1.10, user: 7, env: {A: 1, B: x}, ssh_options: -v,\n"
                        "  trainer: {tolerations: {value: 'true', tolerationSeconds: 5}}}",
                        "job", {"cluster.env.B=null", "cluster.namespace=2"}));
  EXPECT_EQ(written.cluster,
            R"({"env":{"A":"1"},"image":"1.10","namespace":"2","ssh_options":["-v"],)"
            R"("trainer":{"tolerations":[{"tolerationSeconds":5,"value":"true"}]},"user":7})");
}

TEST(ClusterSectionTest, AMistakeIsNamed) {
  for (const auto& [text, words] :
       {std::pair{"clustr: {}", "the nearest is 'cluster'"},
        {"cluster: {trainer: {resource: 1}}", "'cluster.trainer.resources'"},
        {"cluster: {user: -1}", "whole number"},
        {"cluster: {image: [a]}", "single value"},
        {"cluster: {image: a, image: b}", "given twice"},
        {"cluster: {image: \xFF}", "not UTF-8"},
        {"cluster: {volumes: &a [{b: *a}]}", "too deeply"},
        {"cluster: {env: {A=b: c}}", "a variable's name"},
        {"cluster: 3", "must be a map"}}) {
    EXPECT_THAT(ParseJobYaml(text, "job", {}).status(), Fails(StatusCode::kInvalidArgument, words));
  }
}

}  // namespace
}  // namespace oarlock
