#include "runtime/master_host.h"

#include <atomic>

#include <absl/synchronization/notification.h>

#include "base/log.h"
#include "base/version.h"
#include "kernels/registry.h"
#include "preflight/preflight.h"
#include "runtime/member_threads.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

// Once stalled, every call waits until it is released.
class StallingStorage final : public Storage {
 public:
  StatusOr<FileInfo> Stat(const std::string& path) override { return Pass().Stat(path); }
  StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path) override {
    return Pass().Open(path);
  }
  StatusOr<std::unique_ptr<FileWriter>> Write(const std::string& path, int64_t keep) override {
    return Pass().Write(path, keep);
  }
  Status CreateIfAbsent(const std::string& path, std::string_view bytes) override {
    return Pass().CreateIfAbsent(path, bytes);
  }
  Status Replace(const std::string& path, std::string_view bytes) override {
    return Pass().Replace(path, bytes);
  }
  StatusOr<std::vector<std::string>> List(const std::string& folder) override {
    return Pass().List(folder);
  }
  Status Remove(const std::string& path) override { return Pass().Remove(path); }

  std::atomic<bool> is_stalled = false;
  absl::Notification blocked;
  absl::Notification released;
  std::atomic<bool> has_timed_out = false;

 private:
  Storage& Pass() {
    if (!is_stalled) return real_;
    if (!blocked.HasBeenNotified()) blocked.Notify();
    if (!has_timed_out && !released.WaitForNotificationWithTimeout(absl::Seconds(30)))
      has_timed_out = true;
    return real_;
  }

  LocalStorage real_;
};

TEST(MasterHostTest, AStorageThatBlocksDelaysNoCall) {
  Must(LogToFile("/dev/null"));
  TempDir dir;
  dir.Write("rows.csv", "y,a\n1,x\n");
  const std::string job_file =
      dir.Write("job.yaml", "data: {train: rows.csv, label: y, sparse: [a]}");
  StallingStorage storage;
  SystemClock clock;
  const MasterConfig config =
      Must(Preflight({job_file, {}, dir.path() + "/out", 1, 1}, BuiltinOps(), storage)).config;
  MasterHost host;
  host.Open(Must(Master::Start(config, &storage, &clock)), "");

  storage.is_stalled = true;
  pb::ScaleRequest scale;
  scale.set_trainers(2);
  Must(host.Scale(scale));
  storage.blocked.WaitForNotification();

  pb::JoinRequest join = Identity("", pb::TRAINER, 0, "");
  join.set_protocol(kProtocolVersion);
  join.set_version(kVersion);
  pb::HeartbeatRequest beat;
  *beat.mutable_caller() = Must(host.Join(join)).caller();
  Must(host.Heartbeat(beat));
  host.End(Mistake("enough"));
  EXPECT_FALSE(host.Tick().has_value());
  Must(host.Heartbeat(beat));
  EXPECT_EQ(Must(host.GetStatus({})).trainers(), 2);
  EXPECT_FALSE(storage.has_timed_out);

  storage.released.Notify();
  while (!Must(host.NextTask(beat.caller())).has_exit()) continue;
  EXPECT_THAT(host.Tick().value_or(0), IsMistake("enough"));
}

}  // namespace
}  // namespace oarlock
