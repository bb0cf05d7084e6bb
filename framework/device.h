// Where a program runs, and the memory that it runs in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace oarlock {

class Device {
 public:
  static constexpr size_t kAlignment = 256;

  // The room that an allocation of `bytes` takes.
  static size_t Aligned(size_t bytes) {
    return (std::max<size_t>(bytes, 1) + kAlignment - 1) & ~(kAlignment - 1);
  }

  virtual ~Device() = default;
  // The name under which its kernels are registered.
  virtual std::string_view kind() const = 0;
  // Aligned to kAlignment.
  virtual StatusOr<void*> Allocate(size_t bytes) = 0;
  virtual void Free(void* memory) = 0;
  // The most that one arena may hold.
  virtual size_t capacity() const { return SIZE_MAX; }
  // How many devices of its kind this process can use.
  virtual StatusOr<int> CountLocal() const { return 1; }
  // Whether its arenas make one allocation of the exact size for each tensor. That is slow, and
  // lets a memory checker see a kernel that runs past a tensor's end.
  virtual bool separates_tensors() const { return false; }
  // An executor is about to start a run, and memory of earlier runs may then hold new values.
  virtual void BeginRun() {}

  // Copies that keep their place among the kernels. The defaults suit the host's memory. Upload and
  // Download return once the host's side is done with; Download also reports the kernels' errors.
  virtual Status Copy(void* to, const void* from, size_t bytes);
  virtual Status Upload(void* to, const void* from_host, size_t bytes) {
    return Copy(to, from_host, bytes);
  }
  virtual Status Download(void* to_host, const void* from, size_t bytes) {
    return Copy(to_host, from, bytes);
  }
};

// Thread-safe.
class CpuDevice final : public Device {
 public:
  static constexpr std::string_view kKind = "cpu";

  // By default, a third of the memory that this process may use: the kernel would grant more, and
  // end the process when it is touched.
  CpuDevice();
  explicit CpuDevice(size_t capacity_bytes) : capacity_(capacity_bytes) {}

  std::string_view kind() const override { return kKind; }
  StatusOr<void*> Allocate(size_t bytes) override;
  void Free(void* memory) override;
  size_t capacity() const override { return capacity_; }
  StatusOr<int> CountLocal() const override;

 private:
  size_t capacity_;
};

// Hands out a device's memory by moving a pointer. It grows to fit the largest round between two
// calls of Reset, and from then on leaves the device's allocator alone. Not thread-safe.
class Arena {
 public:
  explicit Arena(Device* device) : device_(device) {}
  Arena(Arena&&) = default;
  ~Arena() { Release(); }

  StatusOr<void*> Allocate(size_t bytes);
  template <typename T>
  StatusOr<T*> Take(size_t count) {
    OARLOCK_ASSIGN(void* memory, Allocate(count * sizeof(T)));
    return static_cast<T*>(memory);
  }
  // Takes back all that was handed out.
  void Reset();
  // Also gives the memory back to the device.
  void Release();

 private:
  Device* device_;
  std::vector<void*> blocks_;
  size_t block_bytes_ = 0;  // Of the last block.
  size_t used_bytes_ = 0;   // Of the last block.
  size_t round_bytes_ = 0;
  size_t next_block_bytes_ = 0;
};

}  // namespace oarlock
