// Runs programs for Python's Executor, without the GIL.
#pragma once

#include <unistd.h>

#include <list>
#include <set>

#include <absl/cleanup/cleanup.h>

#include "base/clock.h"
#include "engine/gpu/gpu_module.h"
#include "framework/runner.h"
#include "python/handles.h"

namespace oarlock::python {

// Never changed once it is made, so a run can read it while Python goes on.
struct Value {
  explicit Value(HostTensor tensor) : tensor(std::make_shared<HostTensor>(std::move(tensor))) {}
  explicit Value(std::shared_ptr<const HostTensor> tensor) : tensor(std::move(tensor)) {}

  std::shared_ptr<const HostTensor> tensor;
};

using Values = std::map<std::string, Value>;

inline Values AsValues(const py::dict& values) {
  Values result;
  for (const py::handle entry : Own(PyDict_Items(values.ptr()))) {
    const py::tuple pair = Items(entry);
    const py::object given = pair[1];
    const auto* value = As<Value>(given);
    if (value == nullptr) WrongType("a Value", given);
    result.emplace(AsString(pair[0]), *value);
  }
  return result;
}

// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { TakeGil(); }

  // Runs Python's signal handlers now and then. If one raises, its exception stays set.
  Status StillWanted() {
    constexpr double kPollSeconds = 0.05;
    if (!raised_ && clock_.NowSeconds() - polled_seconds_ > kPollSeconds) {
      TakeGil();
      raised_ = PyErr_CheckSignals() != 0;
      thread_ = PyEval_SaveThread();
      polled_seconds_ = clock_.NowSeconds();
    }
    return raised_ ? absl::CancelledError("interrupted") : OkStatus();
  }

 private:
  void TakeGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // While Python exits, it ends daemon threads here by unwinding them, which would abort.
      while (true) pause();
    }
  }

  SystemClock clock_;
  double polled_seconds_ = clock_.NowSeconds();
  bool raised_ = false;
  PyThreadState* thread_ = PyEval_SaveThread();
};

// A device, and the programs lately compiled for it. It refuses a run during another one.
class Machine {
 public:
  Machine(const std::string& device, uint64_t seed, const std::string& library_folder)
      : seed_(seed) {
    if (device == CpuDevice::kKind) {
      device_ = std::make_unique<CpuDevice>();
    } else if (device == Gpu::kKind) {
      Check(Annotate(OpenGpu(library_folder), "device 'cuda' needs a GPU"));
    } else {
      Refuse("device must be 'cpu' or 'cuda', not ", Quote(device));
    }
  }

  ~Machine() {
    const CurrentGpuGuard guard(module_);
    runners_.clear();
    device_.reset();
  }

  // The fetches, and then the persistable variables that the run wrote.
  using Results = std::vector<std::pair<std::string, Value>>;
  Results Run(const Program& program, const Values& given, const Names& fetches) {
    if (std::exchange(running_, true)) Refuse("the executor is in the middle of a run");
    const absl::Cleanup done = [this] { running_ = false; };
    const CurrentGpuGuard guard(module_);
    Runner& runner = Compile(program, given, fetches);
    std::vector<const HostTensor*> inputs;
    for (const std::string& name : runner.inputs()) inputs.push_back(given.at(name).tensor.get());
    StatusOr<std::vector<HostTensor>> outputs = [&] {
      WithoutGil released;
      return runner.Run(inputs, [&] { return released.StillWanted(); });
    }();
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    Results results;
    for (HostTensor& output : Unwrap(std::move(outputs))) {
      results.emplace_back(runner.outputs().at(results.size()), Value(std::move(output)));
    }
    return results;
  }

 private:
  // Each runner keeps the memory of its largest run.
  static constexpr size_t kMostRunners = 8;

  struct Key {
    uint64_t stamp;
    std::set<std::string> given;
    Names fetches;
    bool operator==(const Key&) const = default;
  };
  using Compiled = std::pair<Key, std::unique_ptr<Runner>>;

  Status OpenGpu(const std::string& library_folder) {
    OARLOCK_ASSIGN(module_, GpuModule::Load(library_folder));
    const CurrentGpuGuard guard(module_);
    OARLOCK_TRY(module_->ListGpus().status());
    OARLOCK_ASSIGN(device_, module_->Open(0, Precision::kFp32));
    module_->AddKernels(gpu_registry_.emplace(BuiltinOps()));
    return OkStatus();
  }

  Runner& Compile(const Program& program, const Values& given, const Names& fetches) {
    Key key{.stamp = program.store->stamp(), .fetches = fetches};
    for (const auto& [name, value] : given) key.given.insert(name);
    const auto known = std::ranges::find(runners_, key, &Compiled::first);
    if (known != runners_.end()) {
      runners_.splice(runners_.begin(), runners_, known);
      return *known->second;
    }
    const OpRegistry& registry = gpu_registry_ ? *gpu_registry_ : Registry();
    const pb::ProgramDesc copy = program.Copy();
    std::unique_ptr<Runner> runner = Unwrap([&] {
      const WithoutGil released;
      return Runner::Create(registry, copy, key.given, fetches, seed_, device_.get());
    }());
    if (runners_.size() == kMostRunners) runners_.pop_back();
    return *runners_.emplace_front(std::move(key), std::move(runner)).second;
  }

  uint64_t seed_;
  const GpuModule* module_ = nullptr;  // Null on the CPU.
  std::optional<OpRegistry> gpu_registry_;
  std::unique_ptr<Device> device_;
  std::list<Compiled> runners_;  // The last used comes first.
  bool running_ = false;         // Guarded by the GIL.
};

}  // namespace oarlock::python

namespace pybind11::detail {
template <>
class type_caster<oarlock::python::Value>
    : public oarlock::python::BuiltCaster<oarlock::python::Value> {};
template <>
class type_caster<oarlock::python::Machine>
    : public oarlock::python::BuiltCaster<oarlock::python::Machine> {};
}  // namespace pybind11::detail
