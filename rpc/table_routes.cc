#include "rpc/table_routes.h"

#include "base/log.h"
#include "rpc/shared_tables.h"

namespace oarlock {
namespace {

struct Route {
  std::unique_ptr<TableTransport> transport;
  std::vector<int> pservers;
};

class Router final : public TableTransport {
 public:
  explicit Router(std::vector<Route> routes) : routes_(std::move(routes)) {}

  Status Send(std::span<CallEnvelope* const> calls) override {
    for (const Route& route : routes_) {
      picked_.clear();
      for (const int pserver : route.pservers) picked_.push_back(calls[pserver]);
      OARLOCK_TRY(route.transport->Send(picked_));
    }
    return OkStatus();
  }

  Status Receive() override {
    for (const Route& route : routes_) {
      OARLOCK_TRY(route.transport->Receive());
    }
    return OkStatus();
  }

 private:
  std::vector<Route> routes_;
  std::vector<CallEnvelope*> picked_;
};

}  // namespace

std::unique_ptr<TableTransport> ConnectPservers(const pb::LoadTask& task, const Access& access,
                                                const StillWanted& wanted) {
  const pb::Job& job = task.manifest().job();
  const double seconds = job.recovery().step_seconds();
  std::vector<Route> routes;
  Route remote;
  std::vector<std::string> remote_addresses;
  for (int i = 0; i < task.pservers_size(); ++i) {
    if (job.tables().transport() == pb::TRANSPORT_AUTO) {
      auto shared = ConnectSharedTables(task.local_addresses(i), task.pservers(i), seconds, wanted);
      if (shared.ok()) {
        routes.push_back({*std::move(shared), {i}});
        continue;
      }
    }
    remote.pservers.push_back(i);
    remote_addresses.push_back(task.pservers(i));
  }
  LogInfo("pservers: ", routes.size(), " through shared memory, ", remote.pservers.size(),
          " over gRPC");
  if (!remote.pservers.empty()) {
    remote.transport = ConnectTables(remote_addresses, access, seconds, wanted);
    // The slowest calls start first.
    routes.insert(routes.begin(), std::move(remote));
  }
  return std::make_unique<Router>(std::move(routes));
}

}  // namespace oarlock
