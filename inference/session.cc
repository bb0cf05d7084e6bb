#include "inference/session.h"

#include "engine/gpu/gpu_feeder.h"

namespace oarlock {
namespace {

constexpr size_t kGpuTileRows = 65536;

std::unique_ptr<Feeder> FeederFor(Gpu* gpu) {
  if (gpu == nullptr) return std::make_unique<HostFeeder>();
  return std::make_unique<GpuFeeder>(gpu);
}

}  // namespace

Status ServedModel::Place(const GpuModule* gpu_module, int gpu_ordinal) {
  module = gpu_module;
  ordinal = gpu_ordinal;
  if (module != nullptr) {
    OARLOCK_ASSIGN(gpu, module->Open(ordinal, Precision::kFp32));
    module->AddKernels(registry);
  }
  for (const auto& [name, value] : analysis.weights) {
    if (value->kind != VarKind::kLodTensor) {
      return Mistake("variable ", Quote(name), " is ", NameOf(value->kind),
                     ", which cannot be served");
    }
    Tensor& tensor = weights[name];
    tensor.type = value->type;
    tensor.shape = value->shape;
    tensor.data = const_cast<std::byte*>(value->bytes.data());
    if (gpu == nullptr) continue;
    OARLOCK_ASSIGN(gpu_memory.emplace_back(), gpu->Reserve(Gpu::Memory::kFixed, tensor.bytes()));
    tensor.data = gpu_memory.back().get();
    // In pieces, as each takes as much pinned memory.
    constexpr size_t kPieceBytes = size_t{16} << 20;
    for (size_t done = 0; done < tensor.bytes(); done += kPieceBytes) {
      OARLOCK_TRY(gpu->Upload(static_cast<std::byte*>(tensor.data) + done, &value->bytes[done],
                              std::min(kPieceBytes, tensor.bytes() - done)));
    }
  }
  if (gpu != nullptr) analysis.weights.clear();
  return OkStatus();
}

Session::Session(const ServedModel* model, std::unique_ptr<Gpu> gpu)
    : model_(model),
      gpu_(std::move(gpu)),
      device_(gpu_ != nullptr ? static_cast<Device*>(gpu_.get()) : &cpu_),
      fed_(device_),
      runner_(&model->plan, device_, FeederFor(gpu_.get()), model->weights,
              {.most_rows = gpu_ != nullptr ? kGpuTileRows : Tiling::kCpuRows, .even = false}),
      planner_(&model->plan, TabletMap()) {
  if (gpu_ != nullptr) pinned_.emplace(std::vector{gpu_.get()});
}

StatusOr<std::unique_ptr<Session>> Session::Create(const ServedModel* model) {
  std::unique_ptr<Gpu> gpu;
  if (model->module != nullptr) {
    OARLOCK_ASSIGN(gpu, model->module->Open(model->ordinal, Precision::kFp32));
  }
  std::unique_ptr<Session> session(new Session(model, std::move(gpu)));
  OARLOCK_TRY(session->runner_.CompileForServing(model->registry, model->analysis.program,
                                                 model->analysis.buffers));
  return session;
}

Status Session::Guarded(absl::FunctionRef<Status()> run) {
  const FlushDenormals as_in_training;
  const Status status = run();
  // After an error, no kernel may be left to read the feeds, or to fail a later run.
  if (!status.ok()) device_->Download(nullptr, nullptr, 0).IgnoreError();
  return status;
}

StatusOr<std::vector<HostTensor>> Session::Run(std::span<const HostTensor* const> feeds) {
  fed_.Reset();
  for (size_t i = 0; i < feeds.size(); ++i) {
    OARLOCK_ASSIGN(executor().feed(i), feeds[i]->Send(*device_, fed_));
  }
  OARLOCK_TRY(Guarded([&] { return executor().Run(runner_.scratch()); }));
  std::vector<HostTensor> results(executor().fetches());
  size_t room_bytes = cpu_.capacity();
  for (size_t i = 0; i < results.size(); ++i) {
    OARLOCK_ASSIGN(results[i], HostTensor::Receive(*device_, executor().fetch(i), room_bytes));
  }
  return results;
}

// The rows of the batch's distinct keys stand in for each table.
Status Session::PullRows() {
  planner_.Number(0);
  planner_.Join(this_thread_, input_);
  OARLOCK_TRY(pinned_ ? pinned_->Pin(input_.batch) : OkStatus());
  fed_.Reset();
  has_rows_.resize(input_.tables.size());
  for (size_t t = 0; t < input_.tables.size(); ++t) {
    const std::vector<uint64_t>& keys = input_.tables[t].keys;
    Tensor& rows = runner_.table(t);
    rows.SetFloats({std::ssize(keys), model_->tables[t]->width()});
    OARLOCK_TRY(AllocateIn(fed_, rows));
    if (gpu_ != nullptr) host_rows_.resize(rows.size());
    has_rows_[t].resize(keys.size());
    OARLOCK_TRY(model_->tables[t]->Read(keys, gpu_ != nullptr ? host_rows_.data() : rows.floats(),
                                        has_rows_[t].data()));
    OARLOCK_TRY(gpu_ != nullptr ? gpu_->Upload(rows.data, host_rows_.data(), rows.bytes())
                                : OkStatus());
  }
  return OkStatus();
}

Status Session::RunBatch(absl::FunctionRef<Status(Range)> run) {
  const Range rows = {0, batch().rows()};
  if (rows.size() == 0) return OkStatus();
  OARLOCK_TRY(PullRows());
  return Guarded([&] { return run(rows); });
}

Status Session::Predict(float* predictions) {
  return RunBatch([&](Range rows) { return runner_.Predict(input_.batch, rows, predictions); });
}

Status Session::Fetch(std::span<HostTensor> results) {
  const auto take = [&](Range rows) -> Status {
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& out = executor().fetch(i);
      const size_t row_bytes = results[i].bytes.size() / input_.batch.rows();
      if (out.bytes() != rows.size() * row_bytes) {
        return Mistake("an output needs one row for each example, but for ",
                       Count(static_cast<int64_t>(rows.size()), "example"), ", ",
                       Quote(FetchNames(model_->analysis.program.blocks(0))[i]), " has the shape ",
                       ToString(out.shape));
      }
      OARLOCK_TRY(
          device_->Download(&results[i].bytes[rows.begin * row_bytes], out.data, out.bytes()));
    }
    return OkStatus();
  };
  return RunBatch([&](Range rows) {
    return runner_.RunTiles(DeviceRunner::kPredict, input_.batch, rows, take);
  });
}

}  // namespace oarlock
