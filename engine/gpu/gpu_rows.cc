#include "engine/gpu/gpu_rows.h"

#include <utility>

namespace oarlock {
namespace {

Status CopyFloats(Stream& stream, float* to, const float* from, Range range) {
  return stream.Copy(to + range.begin, from + range.begin, range.size() * sizeof(float));
}

}  // namespace

GpuRows::GpuRows(const std::vector<Gpu*>& gpus)
    : pulled_(gpus[0], Gpu::Memory::kPinned), summed_gradients_(gpus[0], Gpu::Memory::kPinned) {
  for (Gpu* gpu : gpus) cards_.push_back({gpu});
}

GpuRows::~GpuRows() {
  // After an error, one GPU may still copy from another.
  for (const Card& card : cards_) card.gpu->Drain();
}

Status GpuRows::LinkGpus() {
  for (const Card& card : cards_) {
    for (const Card& other : cards_) {
      OARLOCK_TRY(card.gpu->LinkTo(*other.gpu));
    }
  }
  return OkStatus();
}

StatusOr<float*> GpuRows::FitPulled(size_t floats) {
  OARLOCK_TRY(pulled_.Fit(floats * sizeof(float)));
  return pulled_.get();
}

Status GpuRows::Fit(size_t floats) {
  floats_ = floats;
  is_sent_ = false;
  const size_t bytes = floats * sizeof(float);
  OARLOCK_TRY(summed_gradients_.Fit(bytes));
  for (Card& card : cards_) {
    OARLOCK_TRY(card.rows.Fit(bytes));
    OARLOCK_TRY(card.gradients.Fit(bytes));
    // Slices differ by one value.
    OARLOCK_TRY(cards_.size() > 1 ? card.gathered.Fit(bytes + cards_.size() * sizeof(float))
                                  : OkStatus());
  }
  return OkStatus();
}

Status GpuRows::Meet(Stream& (Gpu::*stream)()) {
  Stream& first = (cards_[0].gpu->*stream)();
  const std::span others = std::span(cards_).subspan(1);
  for (const Card& other : others) {
    OARLOCK_TRY(first.After((other.gpu->*stream)()));
  }
  for (const Card& other : others) {
    OARLOCK_TRY((other.gpu->*stream)().After(first));
  }
  return OkStatus();
}

Status GpuRows::Send() {
  if (std::exchange(is_sent_, true)) return OkStatus();
  for (size_t i = 0; i < cards_.size(); ++i) {
    OARLOCK_TRY(CopyFloats(cards_[i].gpu->copies(), rows(i), pulled_.get(), SliceOf(i)));
  }
  OARLOCK_TRY(Meet(&Gpu::copies));
  for (size_t i = 0; i < cards_.size(); ++i) {
    // Each starts with its neighbour, so that not all ask the same GPU at once.
    for (size_t turn = 1; turn < cards_.size(); ++turn) {
      const size_t other = (i + turn) % cards_.size();
      OARLOCK_TRY(CopyFloats(cards_[i].gpu->copies(), rows(i), rows(other), SliceOf(other)));
    }
  }
  return OkStatus();
}

Status GpuRows::SumSlice(size_t gpu) {
  const Card& card = cards_[gpu];
  const Range slice = SliceOf(gpu);
  for (size_t turn = 0; turn < cards_.size(); ++turn) {
    const size_t from = (gpu + turn) % cards_.size();
    OARLOCK_TRY(card.gpu->compute().Copy(card.gathered.get() + from * slice.size(),
                                         gradients(from) + slice.begin,
                                         slice.size() * sizeof(float)));
  }
  return card.gpu->SumArrays(card.gathered.get(), static_cast<int>(cards_.size()),
                             static_cast<int64_t>(slice.size()), gradients(gpu) + slice.begin);
}

Status GpuRows::Collect(std::span<float* const> flags) {
  OARLOCK_TRY(Meet(&Gpu::compute));
  for (size_t i = 0; i < cards_.size(); ++i) {
    Gpu& gpu = *cards_[i].gpu;
    const Range slice = SliceOf(i);
    OARLOCK_TRY(cards_.size() > 1 ? SumSlice(i) : OkStatus());
    OARLOCK_TRY(gpu.FlagNonFinite(gradients(i) + slice.begin, static_cast<int64_t>(slice.size()),
                                  flags[i]));
    OARLOCK_TRY(CopyFloats(gpu.compute(), summed_gradients(), gradients(i), slice));
  }
  return OkStatus();
}

}  // namespace oarlock
