#include <future>
#include <stdexcept>
#include <thread>

#include <gloo/allreduce.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

#include "base/mutex.h"
#include "rpc/collective.h"

namespace oarlock {
namespace {

// Gloo's view of the store that a group shares. Thread-safe. It throws, as Gloo expects.
class GroupStore final : public gloo::rendezvous::Store {
 public:
  explicit GroupStore(Group group) : group_(std::move(group)) {}

  // From its return on, the group's functions are not called.
  void Close() {
    const MutexLock lock(&mutex_);
    closed_ = absl::CancelledError("the group was given up");
  }

  void set(const std::string& key, const std::vector<char>& data) override {
    const MutexLock lock(&mutex_);
    Require(closed_);
    Require(group_.set(key, {data.begin(), data.end()}));
  }
  std::vector<char> get(const std::string& key) override {
    const MutexLock lock(&mutex_);
    Require(closed_);
    const StatusOr<std::string> value = group_.get(key);
    Require(value.status());
    return {value->begin(), value->end()};
  }
  using Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  static void Require(const Status& status) {
    if (!status.ok()) throw std::runtime_error(Message(status));
  }

  const Group group_;
  Mutex mutex_;
  Status closed_ ABSL_GUARDED_BY(mutex_);
};

class GlooCollective final : public HostCollective {
 public:
  GlooCollective(const Group& group, const std::string& host, GroupStore& store)
      : context_(std::make_shared<gloo::rendezvous::Context>(group.rank, group.size)) {
    gloo::transport::tcp::attr address;
    address.hostname = host;
    auto device = gloo::transport::tcp::CreateDevice(address);
    context_->setTimeout(
        std::chrono::milliseconds(static_cast<int64_t>(group.timeout_seconds * 1000)));

    context_->connectFullMesh(store, device);
  }

 private:
  Status Sum(std::span<float> values) override {
    try {
      gloo::AllreduceOptions options(context_);
      options.setOutput(values.data(), values.size());
      options.setReduceFunction(
          static_cast<void (*)(void*, const void*, const void*, size_t)>(&gloo::sum<float>));
      gloo::allreduce(options);
    } catch (const std::exception& error) {
      return Error(StatusCode::kUnavailable, "the all-reduce failed: ", error.what());
    }
    return OkStatus();
  }

  std::shared_ptr<gloo::rendezvous::Context> context_;
};

}  // namespace

StatusOr<std::unique_ptr<Collective>> ConnectGloo(const Group& group, const std::string& host) {
  if (group.size == 1) return std::make_unique<SoloCollective>();
  // Nothing interrupts Gloo's wait for a peer that gave its address and then left, which lasts five
  // times the timeout. So a thread of its own connects, and is left to its wait if need be.
  const auto store = std::make_shared<GroupStore>(group);
  std::packaged_task connect([group, host, store]() -> std::unique_ptr<Collective> {
    return std::make_unique<GlooCollective>(group, host, *store);
  });
  auto connected = connect.get_future();
  try {
    std::thread(std::move(connect)).detach();
    while (connected.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
      Status wanted = group.wanted ? group.wanted() : OkStatus();
      if (wanted.ok()) continue;
      store->Close();
      return wanted;
    }
    return connected.get();
  } catch (const std::exception& error) {
    return Error(StatusCode::kUnavailable, "cannot connect to the other trainers: ", error.what());
  }
}

}  // namespace oarlock
