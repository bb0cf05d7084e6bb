#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "kernels/gpu.h"

namespace oarlock::cuda {

class Bf16Copies;
class Blas;
class CudaDevice;
class Dnn;

// OK, or an error that names `what` failed. Leaves no error behind for a later call to find.
Status Check(cudaError_t error, const char* what);

// The GPUs that this process sees, by ordinal. With none that it can use, the error says why.
StatusOr<std::vector<GpuInfo>> ListGpus();

class CudaStream final : public Stream {
 public:
  ~CudaStream() override;
  Status Open(CudaDevice* device, int priority);

  Status Copy(void* to, const void* from, size_t bytes) override;
  Status After(Stream& other) override;
  Status Wait() override;

  cudaStream_t get() const { return stream_; }

 private:
  CudaDevice* device_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t mark_ = nullptr;
};

// Where a kernel leaves an id that is outside its table, so that the host need not wait to check.
struct IdFault {
  int64_t id;
  int64_t height;  // Negative while there is no fault.
};

class CudaDevice final : public Gpu {
 public:
  static StatusOr<std::unique_ptr<Gpu>> Open(int ordinal, Precision precision);
  ~CudaDevice() override;

  StatusOr<void*> Allocate(size_t bytes) override;
  void Free(void* memory) override;
  StatusOr<int> CountLocal() const override;
  void BeginRun() override;
  bool separates_tensors() const override { return separates_tensors_; }
  Status Copy(void* to, const void* from, size_t bytes) override {
    return compute().Copy(to, from, bytes);
  }
  Status Upload(void* to, const void* from_host, size_t bytes) override;
  Status Download(void* to_host, const void* from, size_t bytes) override;
  StatusOr<Reserved> Reserve(Memory memory, size_t bytes) override;
  StatusOr<Reserved> Pin(void* pages, size_t bytes) override;
  Status LinkTo(const Gpu& peer) override;
  void Drain() override;

  CudaStream& compute() override { return streams_[0]; }
  CudaStream& copies() override { return streams_[1]; }
  CudaStream& reductions() override { return streams_[2]; }

  // In step.cu.
  Status Fill(float* values, int64_t count, float value) override;
  Status FlagNonFinite(const float* values, int64_t count, float* flag) override;
  Status CopyAndFlag(float* to, const float* values, int64_t count, float* flag) override;
  Status SumArrays(const float* values, int arrays, int64_t count, float* sums) override;
  Status MergeRows(const Tensor& selected, float* matrix, Arena& scratch) override;
  Status Apply(const Update& update, int64_t rows, int64_t width, const float* gradient,
               float* weights, float* state) override;

  // Makes this the calling thread's GPU, as every CUDA call needs.
  Status Select() const;
  // The calls of Select so far. While this stays the same, no work has been queued.
  uint64_t selections() const { return selections_; }
  Precision precision() const { return precision_; }
  IdFault* id_fault() const { return static_cast<IdFault*>(id_fault_.get()); }

  // A library starts when it is first used. Both select the GPU.
  StatusOr<Blas*> blas();
  StatusOr<Dnn*> dnn();
  Bf16Copies& bf16_copies() { return *bf16_copies_; }

 private:
  CudaDevice(int ordinal, Precision precision);
  Status Start();
  Status CheckAllocation(cudaError_t error, size_t bytes) const;
  Status FitStaging(size_t bytes);

  int ordinal_;
  Precision precision_;
  bool separates_tensors_;
  cudaMemPool_t pool_ = nullptr;
  std::array<CudaStream, 3> streams_;
  Reserved id_fault_;
  Reserved staging_;  // Pinned, for Upload and Download.
  size_t staging_bytes_ = 0;
  std::unique_ptr<Blas> blas_;
  std::unique_ptr<Dnn> dnn_;
  std::unique_ptr<Bf16Copies> bf16_copies_;
  mutable std::atomic<uint64_t> selections_ = 0;
};

}  // namespace oarlock::cuda
