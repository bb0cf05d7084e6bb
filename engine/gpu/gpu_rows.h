#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "engine/gpu/gpu_buffer.h"

namespace oarlock {

// Carries a step's pulled rows from the host to a trainer's GPUs, and their summed gradients back.
// Each value crosses between host and GPUs once: every GPU has a slice, which it uploads and hands
// to the others, and for which it gathers and adds the others' gradients. Not thread-safe.
class GpuRows {
 public:
  // There must be at least one of `gpus`, and they must outlive this.
  explicit GpuRows(const std::vector<Gpu*>& gpus);
  GpuRows(const GpuRows&) = delete;
  ~GpuRows();

  Status LinkGpus();
  // Returns host memory for the rows of a step. The last step's rows must have been sent.
  StatusOr<float*> FitPulled(size_t floats);
  // Starts a step whose rows are there. The last step must have been waited for.
  Status Fit(size_t floats);

  // On the host.
  float* summed_gradients() const { return summed_gradients_.get(); }
  // On one GPU.
  float* rows(size_t gpu) const { return cards_[gpu].rows.get(); }
  float* gradients(size_t gpu) const { return cards_[gpu].gradients.get(); }

  // Queues the rows on the streams for copies, unless they have been sent in this step.
  Status Send();
  // Queues the sum on the compute streams. Each GPU sets its flag to 1 if it finds a sum that is
  // not finite.
  Status Collect(std::span<float* const> flags);

 private:
  struct Card {
    Gpu* gpu;
    GpuBuffer rows{gpu, Gpu::Memory::kFixed};
    GpuBuffer gradients{gpu, Gpu::Memory::kFixed};
    GpuBuffer gathered{gpu, Gpu::Memory::kFixed};  // Its slice of each GPU's gradients.
  };

  Range SliceOf(size_t gpu) const { return Range::Part(floats_, cards_.size(), gpu); }
  // Has that stream of each GPU wait for what all of them hold now.
  Status Meet(Stream& (Gpu::*stream)());
  Status SumSlice(size_t gpu);

  std::vector<Card> cards_;
  GpuBuffer pulled_;
  GpuBuffer summed_gradients_;
  size_t floats_ = 0;
  bool is_sent_ = false;
};

}  // namespace oarlock
