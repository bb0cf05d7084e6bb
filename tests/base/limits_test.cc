#include "base/limits.h"

#include "base/any_storage.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

Limits LimitsOf(const std::map<std::string, std::string>& files) {
  const TempDir root;
  for (const auto& [path, text] : files) Must(LocalStorage().Replace(root.path() + path, text));
  return ReadLimits(root.path());
}

TEST(LimitsTest, TheTightestGroupOnTheWayCounts) {
  const Limits limits = LimitsOf({{"/proc/self/cgroup", "0::/pod/own\n"},
                                  {"/sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
                                  {"/sys/fs/cgroup/pod/memory.max", "max\n"},
                                  {"/sys/fs/cgroup/pod/own/cpu.max", "max 100000\n"},
                                  {"/sys/fs/cgroup/pod/own/memory.max", "4096\n"}});
  EXPECT_EQ(limits.cores, 2);
  EXPECT_EQ(limits.bytes, 4096);
}

TEST(LimitsTest, AContainerOfTheFirstVersionHasItsGroupAtTheTop) {
  const Limits limits =
      LimitsOf({{"/proc/self/cgroup", "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n"},
                {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "25000\n"},
                {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"}});
  EXPECT_EQ(limits.cores, 1);
  EXPECT_EQ(limits.bytes, 8192);
  EXPECT_EQ(LimitsOf({}).cores, Limits().cores);
}

TEST(FullPathTest, AnAddressHasOneSpelling) {
  EXPECT_EQ(FullPath("s3://bucket/a//b/", "/elsewhere"), "s3://bucket/a/b");
  EXPECT_EQ(FullPath("../logs/*.csv", "s3://bucket/jobs/"), "s3://bucket/logs/*.csv");
  EXPECT_EQ(FullPath("/absent/a.csv", "s3://bucket/jobs/"), "/absent/a.csv");
}

}  // namespace
}  // namespace oarlock
