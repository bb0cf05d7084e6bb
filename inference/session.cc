#include "inference/session.h"

#include "engine/step/replica.h"

namespace oarlock {
namespace {

// Larger tiles fall out of a CPU's cache.
constexpr size_t kCpuTileRows = 1024;
constexpr size_t kGpuTileRows = 65536;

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
      scope_(model->weights),
      fed_(device_),
      scratch_(device_),
      planner_(&model->plan, 1) {
  if (gpu_ != nullptr) {
    gpu_feeds_.emplace(gpu_.get());
    pinned_.emplace(std::vector{gpu_.get()});
  }
  for (const TablePlacement& table : model->plan.placement.tables)
    tables_.push_back(&scope_[table.name]);
}

StatusOr<std::unique_ptr<Session>> Session::Create(const ServedModel* model) {
  std::unique_ptr<Gpu> gpu;
  if (model->module != nullptr) {
    OARLOCK_ASSIGN(gpu, model->module->Open(model->ordinal, Precision::kFp32));
  }
  std::unique_ptr<Session> session(new Session(model, std::move(gpu)));
  OARLOCK_ASSIGN(session->executor_,
                 Executor::Compile(model->registry, model->analysis.program, &session->scope_,
                                   session->device_, model->analysis.buffers));
  return session;
}

Status Session::Execute() {
  const FlushDenormals as_in_training;
  const Status status = executor_->Run(scratch_);
  // After an error, no kernel may be left to read the feeds, or to fail a later run.
  if (!status.ok()) device_->Download(nullptr, nullptr, 0).IgnoreError();
  return status;
}

StatusOr<std::vector<HostTensor>> Session::Run(std::span<const HostTensor* const> feeds) {
  fed_.Reset();
  for (size_t i = 0; i < feeds.size(); ++i) {
    OARLOCK_ASSIGN(executor_->feed(i), feeds[i]->Send(*device_, fed_));
  }
  OARLOCK_TRY(Execute());
  std::vector<HostTensor> results(executor_->fetches());
  size_t room_bytes = cpu_.capacity();
  for (size_t i = 0; i < results.size(); ++i) {
    OARLOCK_ASSIGN(results[i], HostTensor::Receive(*device_, executor_->fetch(i), room_bytes));
  }
  return results;
}

// The rows of the batch's distinct keys stand in for each table.
Status Session::PullRows() {
  planner_.Number(0);
  planner_.Join(this_thread_, input_);
  OARLOCK_TRY(pinned_ ? pinned_->Pin(input_.batch) : OkStatus());
  fed_.Reset();
  has_rows_.resize(tables_.size());
  for (size_t t = 0; t < tables_.size(); ++t) {
    const std::vector<uint64_t>& keys = input_.tables[t].keys;
    Tensor& rows = *tables_[t];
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

Status Session::RunTile(Range rows) {
  if (gpu_feeds_) {
    OARLOCK_TRY(gpu_feeds_->Upload(input_.batch, rows));
    OARLOCK_TRY(gpu_->compute().After(gpu_->copies()));
  }
  const std::vector<FeedSource>& feeds = model_->plan.predict.feeds;
  for (size_t i = 0; i < feeds.size(); ++i) {
    executor_->feed(i) =
        gpu_feeds_ ? gpu_feeds_->Feed(feeds[i]) : feeder_.Feed(feeds[i], input_.batch, rows);
  }
  return Execute();
}

Status Session::RunTiles(absl::FunctionRef<Status(Range)> take) {
  const size_t rows = batch().rows();
  if (rows == 0) return OkStatus();
  OARLOCK_TRY(PullRows());
  const size_t tile_rows = gpu_ != nullptr ? kGpuTileRows : kCpuTileRows;
  for (size_t first = 0; first < rows; first += tile_rows) {
    const Range tile = {first, std::min(first + tile_rows, rows)};
    OARLOCK_TRY(RunTile(tile));
    OARLOCK_TRY(take(tile));
  }
  return OkStatus();
}

Status Session::Predict(float* predictions) {
  return RunTiles([&](Range rows) -> Status {
    const Tensor& out = executor_->fetch(0);
    OARLOCK_TRY(CheckPredictions(model_->plan, out, rows.size()));
    return device_->Download(predictions + rows.begin * model_->plan.outputs, out.data,
                             out.bytes());
  });
}

Status Session::Fetch(std::span<HostTensor> results) {
  return RunTiles([&](Range rows) -> Status {
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& out = executor_->fetch(i);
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
  });
}

}  // namespace oarlock
