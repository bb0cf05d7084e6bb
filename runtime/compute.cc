#include "runtime/compute.h"

#include <ifaddrs.h>
#include <netdb.h>

#include <cstdlib>

#include <absl/cleanup/cleanup.h>

#include "base/log.h"
#include "engine/gpu/gpu_replica.h"
#include "engine/gpu/self_check.h"
#include "settings/key.h"

namespace oarlock {
namespace {

std::string NumericHost(const sockaddr* address) {
  std::string text(NI_MAXHOST, '\0');
  const bool known =
      address != nullptr && getnameinfo(address, sizeof(sockaddr_storage), text.data(), NI_MAXHOST,
                                        nullptr, 0, NI_NUMERICHOST) == 0;
  text.resize(known ? text.find('\0') : 0);
  return text;
}

// Empty if no network interface has that address.
std::string InterfaceOf(const std::string& host) {
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, nullptr, &found) != 0) return "";
  const std::string wanted = NumericHost(found->ai_addr);
  freeaddrinfo(found);
  if (wanted.starts_with("127.") || wanted == "::1") return "lo";
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return "";
  const absl::Cleanup release = [&] { freeifaddrs(interfaces); };
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    if (NumericHost(each->ifa_addr) == wanted) return each->ifa_name;
  }
  return "";
}

// NCCL reads its settings only from the environment. The user's own stay.
void SetUpNccl(const std::string& host) {
  // By default it listens on any interface but loopback.
  if (const std::string name = InterfaceOf(host); !name.empty()) {
    setenv("NCCL_SOCKET_IFNAME", ("=" + name).c_str(), /*replace=*/0);
  }
  SetNcclDefaults();
}

Status OtherPlaces(const Places& places) {
  return Mistake("the program's place list asks for ",
                 places.count > 0 ? Count(places.count, "place") : "places",
                 places.kind.empty() ? "" : " on " + places.kind,
                 ", and the trainer's --device, --threads or --gpus-per-trainer disagrees");
}

Precision PrecisionOf(const pb::TrainConfig& train) {
  if (train.precision() == pb::COMPUTE_PRECISION_BF16) return Precision::kBf16;
  return train.precision() == pb::COMPUTE_PRECISION_TF32 ? Precision::kTf32 : Precision::kFp32;
}

}  // namespace

Status ComputeOptions::Follow(const Places& places) {
  const bool sets_threads = places.count > 0 && places.kind != Gpu::kKind;
  const bool sets_gpus = places.count > 0 && places.kind != CpuDevice::kKind;
  if ((!places.kind.empty() && device != "auto" && device != places.kind) ||
      (sets_threads && threads != 0 && threads != places.count) ||
      (sets_gpus && gpus != 1 && gpus != places.count)) {
    return OtherPlaces(places);
  }
  if (!places.kind.empty()) device = places.kind;
  if (sets_threads) threads = places.count;
  if (sets_gpus) gpus = places.count;
  return OkStatus();
}

StatusOr<Compute> Compute::Choose(const ComputeOptions& options, int index,
                                  const std::string& host) {
  Compute compute;
  compute.threads_ = options.ThreadCount();
  compute.host_ = host;
  compute.description_ = Cat("cpu, ", Count(compute.threads_, "thread"));
  if (options.device == "cpu") return compute;
  Status status = compute.TakeGpus(options.gpus, std::max(index, 0));
  if (status.ok()) return compute;
  if (absl::IsInvalidArgument(status)) return status;
  if (options.device == "cuda") return Mistake("--device cuda: ", Message(status));
  compute.description_ += Cat("; no GPU: ", Message(status));
  return compute;
}

Status Compute::TakeGpus(int count, int index) {
  OARLOCK_ASSIGN(const GpuModule* module, GpuModule::Load());
  SetUpNccl(host_);
  OARLOCK_ASSIGN(const std::vector<GpuInfo> gpus, module->ListGpus());
  if (count > std::ssize(gpus)) {
    return Mistake("--gpus-per-trainer is ", count, ", but this machine has ",
                   Count(std::ssize(gpus), "GPU"));
  }
  // NCCL takes one card under two host ids for two cards.
  const char* nccl_host = std::getenv("NCCL_HOSTID");
  description_ = "cuda";
  for (int i = 0; i < count; ++i) {
    const auto ordinal = static_cast<int>((index * count + i) % gpus.size());
    ordinals_.push_back(ordinal);
    gpu_ids_.push_back(gpus[ordinal].id + (nccl_host != nullptr ? Escape(nccl_host) : ""));
    description_ += Cat(", GPU ", ordinal, ": ", gpus[ordinal].name);
  }
  module_ = module;
  machine_gpus_ = static_cast<int>(gpus.size());
  return OkStatus();
}

void Compute::AddKernels(OpRegistry& registry) const {
  if (on_gpus()) module_->AddKernels(registry);
}

std::vector<std::string> Compute::Notes(const pb::TrainConfig& train, int trainers) const {
  if (!on_gpus() && PrecisionOf(train) != Precision::kFp32) {
    return {Cat("train.precision: ", Spelling(train.precision()),
                " is for GPUs; the CPU computes in fp32")};
  }
  if (trainers * gpus() <= machine_gpus_) return {};
  return {Cat("the trainers share ", Count(machine_gpus_, "GPU"),
              ", so they all-reduce through host memory, not NCCL")};
}

StatusOr<std::unique_ptr<Replica>> Compute::MakeReplica(const OpRegistry* registry,
                                                        const ModelPlan* plan, DenseState dense,
                                                        const pb::TrainConfig& train,
                                                        ThreadPool* pool) const {
  const Places& places = plan->placement.places;
  if ((!places.kind.empty() && (places.kind == Gpu::kKind) != on_gpus()) ||
      (places.count > 0 && places.count != (on_gpus() ? gpus() : pool->threads()))) {
    return OtherPlaces(places);
  }
  for (const std::string& note : Notes(train, 1)) LogWarning(note);
  if (!on_gpus()) return MakeCpuReplica(registry, plan, std::move(dense), pool, train.exact());
  std::vector<std::unique_ptr<Gpu>> gpus;
  for (const int ordinal : ordinals_) {
    OARLOCK_ASSIGN(gpus.emplace_back(), module_->Open(ordinal, PrecisionOf(train)));
  }
  const std::vector<Gpu*> checked = PointersTo(gpus);
  OARLOCK_ASSIGN(auto replica, MakeGpuReplica(registry, plan, std::move(dense), std::move(gpus),
                                              pool, train.exact()));
  AddSelfCheck(registry, plan, checked, PrecisionOf(train), *replica);
  return replica;
}

StatusOr<std::unique_ptr<Collective>> Compute::Connect(const Group& group) const {
  if (group.gpus > 1) {
    LogInfo("all-reduce: NCCL, over ", Count(group.gpus, "GPU"));
    return module_->ConnectNccl(group, ordinals_);
  }
  return ConnectGloo(group, host_);
}

}  // namespace oarlock
