// A GPU as the rest of the program sees it. The CUDA module implements this; nothing here needs
// CUDA.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "framework/device.h"
#include "framework/tensor.h"
#include "kernels/optimizer.h"

namespace oarlock {

// How matrix products and convolutions round their inputs. Sums and weights are always fp32.
enum class Precision : uint8_t { kFp32, kTf32, kBf16 };

struct GpuInfo {
  std::string name;
  std::string id;  // The same in every process that sees this card, and on no other card.
};

// A queue of work on a GPU. Only Wait holds up the host.
class Stream {
 public:
  virtual ~Stream() = default;
  // Host memory must be pinned, and be left alone until the copy has been waited for.
  virtual Status Copy(void* to, const void* from, size_t bytes) = 0;
  // Work queued here from now on starts after all that `other`, of any GPU, holds now.
  virtual Status After(Stream& other) = 0;
  // Also reports what went wrong in the GPU's kernels.
  virtual Status Wait() = 0;
};

// Kernels run on the compute stream. So do Allocate and Free, which draw on a pool: another stream
// may use that memory only after the compute stream. Not thread-safe.
class Gpu : public Device {
 public:
  static constexpr std::string_view kKind = "cuda";

  // Reserving and releasing these is slow, and may wait for the whole GPU.
  enum class Memory : uint8_t {
    kPinned,  // The host's.
    kFixed,   // The GPU's, outside the pool, so that other GPUs can reach it.
  };
  using Reserved = std::unique_ptr<void, std::function<void(void*)>>;

  std::string_view kind() const final { return kKind; }

  virtual Stream& compute() = 0;
  virtual Stream& copies() = 0;
  virtual Stream& reductions() = 0;

  // It must go before the GPU does.
  virtual StatusOr<Reserved> Reserve(Memory memory, size_t bytes) = 0;
  // Pins whole pages of the host's memory for all GPUs, until the result goes, which it must before
  // this GPU and that memory do. Both are as slow as Reserve.
  virtual StatusOr<Reserved> Pin(void* pages, size_t bytes) = 0;
  // Has copies from the fixed memory of `peer` go from card to card, where the two have such a
  // link. Otherwise the driver takes them through the host.
  virtual Status LinkTo(const Gpu& peer) = 0;
  // Waits for all streams. Call it before releasing memory that queued work may use.
  virtual void Drain() = 0;

  // The kernels of a step that are no ops.
  virtual Status Fill(float* values, int64_t count, float value) = 0;
  // Sets *flag to 1 if a value is not finite, and otherwise leaves it.
  virtual Status FlagNonFinite(const float* values, int64_t count, float* flag) = 0;
  // The same, while it copies them.
  virtual Status CopyAndFlag(float* to, const float* values, int64_t count, float* flag) = 0;
  // Adds up, in their order, `arrays` arrays of `count` values that lie one after another.
  virtual Status SumArrays(const float* values, int arrays, int64_t count, float* sums) = 0;
  // Writes the matrix that `selected` stands for. A row's bits depend only on the values that have
  // its id, and on their order.
  virtual Status MergeRows(const Tensor& selected, float* matrix, Arena& scratch) = 0;
  // As Update::ApplyToMatrix.
  virtual Status Apply(const Update& update, int64_t rows, int64_t width, const float* gradient,
                       float* weights, float* state) = 0;
};

}  // namespace oarlock
