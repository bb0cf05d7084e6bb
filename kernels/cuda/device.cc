#include "kernels/cuda/device.h"

#include <cstring>

#include <absl/strings/escaping.h>

#include "base/environment.h"
#include "kernels/cuda/bf16_copies.h"
#include "kernels/cuda/blas.h"
#include "kernels/cuda/dnn.h"
#include "kernels/ops/embedding.h"

namespace oarlock::cuda {
namespace {

constexpr int kLeastMajorVersion = 8;
constexpr std::string_view kWhatToLower =
    "Lower train.batch_size, model.hidden or model.embedding_dim";

std::string Mebibytes(size_t bytes) {
  return WithCommas(static_cast<int64_t>((bytes + (1 << 20) - 1) >> 20)) + " MiB";
}

template <typename Library>
StatusOr<Library*> Started(CudaDevice& device, std::unique_ptr<Library>& library) {
  OARLOCK_TRY(device.Select());
  if (library == nullptr) {
    OARLOCK_ASSIGN(library, Library::Start(&device));
  }
  return library.get();
}

}  // namespace

Status Check(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return OkStatus();
  cudaGetLastError();
  return Error(StatusCode::kInternal, "CUDA failed in ", what, ": ", cudaGetErrorString(error));
}

StatusOr<std::vector<GpuInfo>> ListGpus() {
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    cudaGetLastError();
    return Error(StatusCode::kNotFound, cudaGetErrorString(error));
  }
  std::vector<GpuInfo> gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp card{};
    OARLOCK_TRY(Check(cudaGetDeviceProperties(&card, ordinal), "describing a GPU"));
    const std::string name = card.name;
    if (card.major < kLeastMajorVersion || card.memoryPoolsSupported == 0) {
      return Error(StatusCode::kNotFound, "GPU ", ordinal, ", ", name, ", has compute capability ",
                   card.major, ".", card.minor, ", and Oarlock needs ", kLeastMajorVersion,
                   ".0 with memory pools; CUDA_VISIBLE_DEVICES can leave it out");
    }
    gpus.push_back({name, absl::BytesToHexString({card.uuid.bytes, sizeof(card.uuid.bytes)})});
  }
  if (gpus.empty()) return Error(StatusCode::kNotFound, "CUDA sees no GPU");
  return gpus;
}

CudaStream::~CudaStream() {
  if (mark_ != nullptr) cudaEventDestroy(mark_);
  if (stream_ != nullptr) cudaStreamDestroy(stream_);
}

Status CudaStream::Open(CudaDevice* device, int priority) {
  device_ = device;
  OARLOCK_TRY(Check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, priority),
                    "making a stream"));
  return Check(cudaEventCreateWithFlags(&mark_, cudaEventDisableTiming), "making an event");
}

Status CudaStream::Copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return OkStatus();
  OARLOCK_TRY(device_->Select());
  return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "a copy");
}

Status CudaStream::After(Stream& other) {
  const auto& first = static_cast<CudaStream&>(other);
  OARLOCK_TRY(first.device_->Select());
  // A wait takes the event as it is at the call, so one event serves every time.
  OARLOCK_TRY(Check(cudaEventRecord(first.mark_, first.stream_), "recording an event"));
  OARLOCK_TRY(device_->Select());
  return Check(cudaStreamWaitEvent(stream_, first.mark_, cudaEventWaitDefault), "ordering streams");
}

Status CudaStream::Wait() {
  OARLOCK_TRY(device_->Select());
  OARLOCK_TRY(Check(cudaStreamSynchronize(stream_), "queued work"));
  IdFault& fault = *device_->id_fault();
  return fault.height < 0 ? OkStatus() : IdOutsideTable(fault.id, std::exchange(fault.height, -1));
}

CudaDevice::CudaDevice(int ordinal, Precision precision)
    : ordinal_(ordinal),
      precision_(precision),
      separates_tensors_(FromEnvironment({"OARLOCK_SEPARATE_TENSORS"}) == "1") {}

StatusOr<std::unique_ptr<Gpu>> CudaDevice::Open(int ordinal, Precision precision) {
  std::unique_ptr<CudaDevice> device(new CudaDevice(ordinal, precision));
  OARLOCK_TRY(Annotate(device->Start(), Cat("cannot open GPU ", ordinal)));
  return device;
}

Status CudaDevice::Start() {
  OARLOCK_TRY(Select());
  int lowest = 0;
  int highest = 0;
  OARLOCK_TRY(Check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "reading priorities"));
  OARLOCK_TRY(compute().Open(this, lowest));
  OARLOCK_TRY(copies().Open(this, lowest));
  // Other GPUs wait for an all-reduce, so it goes ahead of this one's backward pass.
  OARLOCK_TRY(reductions().Open(this, highest));

  cudaMemPoolProps pool{};
  pool.allocType = cudaMemAllocationTypePinned;
  pool.location.type = cudaMemLocationTypeDevice;
  pool.location.id = ordinal_;
  OARLOCK_TRY(Check(cudaMemPoolCreate(&pool_, &pool), "making a memory pool"));
  // By default a pool gives its free memory back at every wait.
  uint64_t kept_bytes = UINT64_MAX;
  OARLOCK_TRY(Check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
                    "setting up the memory pool"));

  OARLOCK_ASSIGN(id_fault_, Reserve(Memory::kPinned, sizeof(IdFault)));
  *id_fault() = {0, -1};
  bf16_copies_ = std::make_unique<Bf16Copies>(this);
  return OkStatus();
}

CudaDevice::~CudaDevice() {
  Drain();
  blas_.reset();
  dnn_.reset();
  bf16_copies_.reset();
  if (pool_ != nullptr) cudaMemPoolDestroy(pool_);
}

Status CudaDevice::Select() const {
  ++selections_;
  return Check(cudaSetDevice(ordinal_), "selecting the GPU");
}

void CudaDevice::BeginRun() { bf16_copies_->BeginRun(); }

void CudaDevice::Drain() {
  Select().IgnoreError();
  for (const CudaStream& stream : streams_) {
    if (stream.get() != nullptr) Check(cudaStreamSynchronize(stream.get()), "").IgnoreError();
  }
}

Status CudaDevice::CheckAllocation(cudaError_t error, size_t bytes) const {
  if (error != cudaErrorMemoryAllocation) return Check(error, "an allocation");
  cudaGetLastError();
  size_t free_bytes = 0;
  size_t all_bytes = 0;
  OARLOCK_TRY(Check(cudaMemGetInfo(&free_bytes, &all_bytes), "measuring memory"));
  return Error(StatusCode::kResourceExhausted, "GPU ", ordinal_, " is out of memory: wanted ",
               Mebibytes(bytes), " more, with ", Mebibytes(free_bytes), " of ",
               Mebibytes(all_bytes), " free. ", kWhatToLower, ", or use more GPUs");
}

StatusOr<void*> CudaDevice::Allocate(size_t bytes) {
  OARLOCK_TRY(Select());
  void* memory = nullptr;
  // A pool aligns what it hands out, whatever the size.
  OARLOCK_TRY(CheckAllocation(
      cudaMallocFromPoolAsync(&memory, std::max<size_t>(bytes, 1), pool_, compute().get()), bytes));
  return memory;
}

void CudaDevice::Free(void* memory) {
  Select().IgnoreError();
  Check(cudaFreeAsync(memory, compute().get()), "").IgnoreError();
}

StatusOr<Gpu::Reserved> CudaDevice::Reserve(Memory memory, size_t bytes) {
  OARLOCK_TRY(Select());
  void* start = nullptr;
  if (memory == Memory::kFixed) {
    OARLOCK_TRY(CheckAllocation(cudaMalloc(&start, Aligned(bytes)), bytes));
  } else if (!Check(cudaHostAlloc(&start, Aligned(bytes),
                                  cudaHostAllocPortable | cudaHostAllocMapped),
                    "")
                  .ok()) {
    return Error(StatusCode::kResourceExhausted, "the host cannot pin ", Mebibytes(bytes),
                 " more. ", kWhatToLower);
  }
  return Reserved(start, [this, memory](void* released) {
    Select().IgnoreError();
    Check(memory == Memory::kFixed ? cudaFree(released) : cudaFreeHost(released), "").IgnoreError();
  });
}

StatusOr<Gpu::Reserved> CudaDevice::Pin(void* pages, size_t bytes) {
  OARLOCK_TRY(Select());
  OARLOCK_TRY(Annotate(Check(cudaHostRegister(pages, bytes, cudaHostRegisterPortable), "pinning"),
                       Cat("the host cannot pin ", Mebibytes(bytes), " for a batch")));
  return Reserved(pages, [this](void* pinned) {
    Select().IgnoreError();
    Check(cudaHostUnregister(pinned), "").IgnoreError();
  });
}

Status CudaDevice::LinkTo(const Gpu& peer) {
  const int other = static_cast<const CudaDevice&>(peer).ordinal_;
  // Some hosts report links that do not work, and their users tell NCCL so.
  if (other == ordinal_ || FromEnvironment({"NCCL_P2P_DISABLE"}) == "1") return OkStatus();
  OARLOCK_TRY(Select());
  int has_link = 0;
  OARLOCK_TRY(Check(cudaDeviceCanAccessPeer(&has_link, ordinal_, other), "finding a link"));
  if (has_link == 0) return OkStatus();
  const cudaError_t error = cudaDeviceEnablePeerAccess(other, 0);
  const Status status = Check(error, "linking two GPUs");
  // A link lasts as long as the process, and a card has a limited number of them.
  return error == cudaErrorPeerAccessAlreadyEnabled || error == cudaErrorTooManyPeers ? OkStatus()
                                                                                      : status;
}

StatusOr<int> CudaDevice::CountLocal() const {
  OARLOCK_ASSIGN(const std::vector<GpuInfo> gpus, ListGpus());
  return static_cast<int>(gpus.size());
}

Status CudaDevice::FitStaging(size_t bytes) {
  if (bytes <= staging_bytes_) return OkStatus();
  OARLOCK_ASSIGN(staging_, Reserve(Memory::kPinned, bytes + bytes / 4));
  staging_bytes_ = bytes + bytes / 4;
  return OkStatus();
}

Status CudaDevice::Upload(void* to, const void* from_host, size_t bytes) {
  if (bytes == 0) return OkStatus();
  OARLOCK_TRY(FitStaging(bytes));
  std::memcpy(staging_.get(), from_host, bytes);
  OARLOCK_TRY(Copy(to, staging_.get(), bytes));
  return compute().Wait();
}

Status CudaDevice::Download(void* to_host, const void* from, size_t bytes) {
  OARLOCK_TRY(FitStaging(bytes));
  OARLOCK_TRY(Copy(staging_.get(), from, bytes));
  OARLOCK_TRY(compute().Wait());
  if (bytes > 0) std::memcpy(to_host, staging_.get(), bytes);
  return OkStatus();
}

StatusOr<Blas*> CudaDevice::blas() { return Started(*this, blas_); }
StatusOr<Dnn*> CudaDevice::dnn() { return Started(*this, dnn_); }

}  // namespace oarlock::cuda
