#include "base/memory.h"

#include "base/limits.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr int64_t kMiB = int64_t{1} << 20;

class MemoryTest : public testing::Test {
 protected:
  void Write(const std::map<std::string, std::string>& files) const {
    for (const auto& [path, text] : files) root_.Write(path, text);
  }
  std::vector<MemoryLimit> Read() const { return ReadMemoryLimits(root_.path()); }

  TempDir root_;
};

TEST_F(MemoryTest, EachGroupOnTheWayCountsWithoutItsCaches) {
  Write({{"proc/self/cgroup", "0::/pod/own/inner\n"},
         {"sys/fs/cgroup/pod/memory.max", "1000\n"},
         {"sys/fs/cgroup/pod/memory.current", "990\n"},
         {"sys/fs/cgroup/pod/memory.stat",
          "file 700\nshmem 200\ninactive_file 400\nactive_file 100\nslab_reclaimable 40\n"},
         {"sys/fs/cgroup/pod/own/memory.max", "800\n"},
         {"sys/fs/cgroup/pod/own/memory.current", "100\n"},
         {"sys/fs/cgroup/pod/own/inner/memory.max", "max\n"},
         {"sys/fs/cgroup/pod/own/inner/memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n"}});
  EXPECT_THAT(Read(), ElementsAre(FieldsAre(HasSubstr("pod/memory.max"), 1000, 550),
                                  FieldsAre(HasSubstr("own/memory.max"), 800, 700)));
  EXPECT_EQ(RequireFreeMemory(550, root_.path()), OkStatus());
  EXPECT_THAT(RequireFreeMemory(551, root_.path()),
              Fails(StatusCode::kResourceExhausted, "pod/memory.max"));
  EXPECT_EQ(CountMemoryKills(root_.path()), 2);
}

TEST_F(MemoryTest, TheFirstVersionOfGroupsHasOtherFiles) {
  Write({{"proc/self/cgroup", "4:memory:/job\n1:cpu:/\n0::/\n"},
         {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
         {"sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n"},
         {"sys/fs/cgroup/memory/job/memory.usage_in_bytes", "1000\n"},
         {"sys/fs/cgroup/memory/job/memory.stat",
          "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 200\n"},
         {"sys/fs/cgroup/memory/job/memory.oom_control", "oom_kill_disable 0\noom_kill 3\n"}});
  EXPECT_THAT(Read(), ElementsAre(FieldsAre(HasSubstr("job/memory.limit_in_bytes"), 1000, 500)));
  EXPECT_EQ(CountMemoryKills(root_.path()), 3);
}

TEST_F(MemoryTest, TheMachineAndTheAddressSpaceCountToo) {
  EXPECT_EQ(RequireFreeMemory(kMiB, root_.path()), OkStatus());
  Write({{"proc/meminfo",
          "MemTotal: 8192 kB\nMemFree: 4 kB\nMemAvailable: 2048 kB\n"
          "SwapTotal: 1024 kB\nSwapFree: 1024 kB\n"},
         {"proc/spl/kstat/zfs/arcstats", "name type data\nc_min 4 1048576\nsize 4 3145728\n"},
         {"proc/self/limits",
          "Max data size     unlimited  unlimited  bytes\n"
          "Max address space 1073741824 unlimited  bytes\n"},
         {"proc/self/status", "VmPeak:\t  999999 kB\nVmSize:\t  524288 kB\n"}});
  EXPECT_THAT(Read(), ElementsAre(FieldsAre("the machine's memory", 9 * kMiB, 5 * kMiB),
                                  FieldsAre(HasSubstr("ulimit -v"), 1024 * kMiB, 480 * kMiB)));
}

TEST_F(MemoryTest, TheLimitOnThreadsThatIsReachedIsNamed) {
  EXPECT_THAT(DescribeTaskLimit(root_.path()), HasSubstr("kernel.threads-max"));
  Write({{"proc/self/cgroup", "0::/pod\n"},
         {"proc/self/limits", "Max processes  30  30  processes\n"},
         {"sys/fs/cgroup/pod/pids.max", "4000\n"},
         {"sys/fs/cgroup/pod/pids.current", "30\n"}});
  EXPECT_THAT(DescribeTaskLimit(root_.path()), HasSubstr("30 threads and processes (ulimit -u)"));
  Write({{"sys/fs/cgroup/pod/pids.max", "30\n"}});
  EXPECT_THAT(DescribeTaskLimit(root_.path()), HasSubstr("pod/pids.max"));
}

}  // namespace
}  // namespace oarlock
