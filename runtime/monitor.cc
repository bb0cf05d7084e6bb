#include "runtime/monitor.h"

#include <civetweb.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <array>

#include "base/log.h"
#include "base/memory.h"
#include "rpc/endpoint.h"
#include "rpc/master_api.h"

namespace oarlock {
namespace {

class Families {
 public:
  // A name that ends in _total is a counter's.
  void Begin(const std::string& name, const std::string& help) {
    using prometheus::MetricType;
    list_.push_back(
        {name, help, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge});
  }
  void Add(double value, std::vector<prometheus::ClientMetric::Label> labels = {}) {
    prometheus::ClientMetric& metric = list_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = value;
  }
  void One(const std::string& name, const std::string& help, double value) {
    Begin(name, help);
    Add(value);
  }
  std::string Text() const { return prometheus::TextSerializer().Serialize(list_); }

 private:
  std::vector<prometheus::MetricFamily> list_;
};

void AddProgress(const pb::Progress& progress, double loss, Families& all) {
  all.One("oarlock_step", "Steps trained. It falls when the job goes back.", progress.step());
  all.One("oarlock_rows_trained", "Rows whose gradient is in the model.", progress.rows_trained());
  all.One("oarlock_loss", "The mean loss of the latest steps.", loss);
}

void AddJob(const pb::JobStatus& status, Families& all) {
  AddProgress(status.progress(), status.recent_loss(), all);
  all.One("oarlock_last_step", "The step at which training ends.", status.total_steps());
  all.One("oarlock_checkpoint_step", "Of the last checkpoint, or -1.", status.checkpoint_step());
  all.One("oarlock_warnings", "Warnings of this master.", status.warnings_size());
  all.Begin("oarlock_state", "1 for the job's state.");
  for (const char* state : {"starting", "running", "recovering", "finished", "stopped", "failed"})
    all.Add(status.state() == state ? 1 : 0, {{"state", state}});
  all.Begin("oarlock_processes", "Members that are in the job.");
  for (const pb::Role role : {pb::TRAINER, pb::PSERVER}) {
    all.Add(std::ranges::count(status.processes(), role, &pb::ProcessStatus::role),
            {{"role", RoleName(role)}});
  }
  all.Begin("oarlock_processes_wanted", "Members that the job should have.");
  all.Add(status.trainers(), {{"role", "trainer"}});
  all.Add(status.pservers(), {{"role", "pserver"}});
}

}  // namespace

StatusOr<std::unique_ptr<Monitor>> Monitor::Start(const std::string& listen) {
  std::unique_ptr<Monitor> monitor(new Monitor());
  if (listen.empty()) return monitor;
  std::optional<Endpoint> endpoint = Endpoint::Parse(listen);
  if (!endpoint) return Mistake("--monitor takes HOST:PORT, not ", Quote(listen));
  const std::string address = endpoint->ToString();
  std::array<const char*, 7> options = {"listening_ports",    address.c_str(), "num_threads", "4",
                                        "request_timeout_ms", "3000",          nullptr};
  const mg_callbacks none{};
  mg_init_library(0);
  monitor->server_ = mg_start(&none, nullptr, options.data());
  if (monitor->server_ == nullptr) {
    return Error(StatusCode::kAlreadyExists, "--monitor cannot listen on ", listen,
                 ": the port is taken, or the address is not this host's");
  }
  mg_set_request_handler(monitor->server_, "/", Answer, monitor.get());
  mg_server_port port{};
  mg_get_server_ports(monitor->server_, 1, &port);
  endpoint->port = port.port;
  LogInfo("metrics are at http://", endpoint->ToString(), "/metrics");
  return monitor;
}

Monitor::~Monitor() {
  if (server_ != nullptr) mg_stop(server_);
}

void Monitor::Show(const pb::JobStatus& status) {
  if (server_ == nullptr) return;
  const MutexLock lock(&mutex_);
  role_ = pb::MASTER;
  status_ = status;
}

void Monitor::Show(pb::Role role, const pb::Report& report) {
  const MutexLock lock(&mutex_);
  role_ = role;
  report_ = report;
}

void Monitor::Clear() {
  const MutexLock lock(&mutex_);
  role_.reset();
}

std::string Monitor::Metrics() const {
  Families all;
  all.One("process_resident_memory_bytes", "Resident memory.", ResidentBytes());
  all.One("oarlock_ready", "1 while the process takes part in the job.", role_ ? 1 : 0);
  if (role_ == pb::MASTER) AddJob(status_, all);
  if (role_ == pb::PSERVER) {
    all.One("oarlock_table_rows", "Rows in this pserver's tables.", report_.table_rows());
    all.One("oarlock_table_bytes", "Memory of this pserver's tables.", report_.table_bytes());
  }
  if (role_ == pb::TRAINER) {
    AddProgress(report_.progress(), report_.recent_loss(), all);
    all.Begin("oarlock_phase_seconds_total", "Time in each phase of a step.");
    for (int phase = 0; phase < report_.phase_seconds_size(); ++phase)
      all.Add(report_.phase_seconds(phase), {{"phase", FoldCase(pb::StepPhase_Name(phase))}});
  }
  return all.Text();
}

std::optional<std::string> Monitor::Page(const std::string& path) const {
  const MutexLock lock(&mutex_);
  if (path == "/metrics") return Metrics();
  if (path == "/healthz" || (path == "/readyz" && role_)) return "ok\n";
  if (path == "/status" && role_ == pb::MASTER) return status_.SerializeAsString();
  return std::nullopt;
}

int Monitor::Answer(mg_connection* connection, void* monitor) {
  const char* uri = mg_get_request_info(connection)->local_uri;
  const std::string path = uri != nullptr ? uri : "";
  const std::optional<std::string> page = static_cast<Monitor*>(monitor)->Page(path);
  if (!page) {
    const bool is_known = path == "/readyz" || path == "/status";
    const int code = is_known ? 503 : 404;
    mg_send_http_error(connection, code, "%s", is_known ? "not in the job" : "try /metrics");
    return code;
  }
  mg_send_http_ok(connection,
                  path == "/status" ? "application/x-protobuf" : "text/plain; version=0.0.4",
                  std::ssize(*page));
  mg_write(connection, page->data(), page->size());
  return 200;
}

}  // namespace oarlock
