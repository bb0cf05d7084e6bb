#include "pserver/sender_sum.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <ranges>

#include "base/simd.h"
#include "kernels/cpu/with_width.h"

namespace oarlock {
namespace {

// Adding it changes no number, not even a zero's sign.
constexpr float kEmpty = -0.0F;

OARLOCK_CLONED void AddPushed(MergedKeys::Entries entries, const float* pushed, size_t row_width,
                              float* sums) {
  WithWidth<1, 16, 17>(row_width, [=](auto width) __attribute__((always_inline)) {
    for (size_t i = 0; i < entries.numbers.size(); ++i) {
      const size_t source = entries.sources != nullptr ? entries.sources[i] : i;
      simd::Add(sums + size_t{entries.places[entries.numbers[i]]} * width, pushed + source * width,
                width);
    }
  });
}

// Leaves those rows of `from` empty.
OARLOCK_CLONED void MovePartial(MergedKeys::Entries entries, float* from, size_t width,
                                float* sums) {
  for (const uint64_t number : entries.numbers) {
    const size_t first = entries.places[number] * width;
    simd::Add(sums + first, from + first, width);
    std::fill_n(from + first, width, kEmpty);
  }
}

}  // namespace

SenderSum::SenderSum(int senders, SumOrder order, bool exact, ThreadPool* pool)
    : order_(std::move(order)), exact_(exact), pool_(pool) {
  // A sender that others are added to has a partial sum, which comes after that of its own target.
  std::vector<int> depths(senders);
  for (const auto& [to, from] : std::views::reverse(order_)) depths[from] = depths[to] + 1;
  std::vector<int> ends(senders);  // Of the senders in each one's partial sum, or 0.
  const auto start = [&](int sender) {
    if (ends[sender] > 0) return;
    ends[sender] = sender + 1;
    additions_.push_back({depths[sender], sender, sender + 1, true});
    partial_.resize(std::max<size_t>(partial_.size(), depths[sender]));
  };
  start(0);
  for (const auto& [to, from] : order_) {
    start(to);
    ends[to] = std::max(ends[from], from + 1);
    additions_.push_back({depths[to], from, ends[to], ends[from] == 0});
  }
}

bool SenderSum::SumRows(const MergedKeys& keys, std::span<const float* const> gradients,
                        size_t width, std::span<float> sums) {
  for (std::vector<float>& partial : partial_) {
    if (partial.size() < sums.size()) partial.resize(sums.size(), kEmpty);
  }
  pool_->RunRanges(sums.size(), kFloatsPerTask,
                   [&](Range part) { std::fill_n(sums.data() + part.begin, part.size(), kEmpty); });
  keys.ForEachGroup([&](int group) {
    for (const auto [to, first, end, is_pushed] : additions_) {
      float* const target = to == 0 ? sums.data() : partial_[to - 1].data();
      for (int sender = first; sender < end; ++sender) {
        const MergedKeys::Entries entries = keys.EntriesOf(group, sender);
        is_pushed ? AddPushed(entries, gradients[sender], width, target)
                  : MovePartial(entries, partial_[to].data(), width, target);
      }
    }
  });
  // Each sender has checked its own gradients, but their sum may overflow.
  if (order_.empty()) return true;
  std::atomic<bool> finite = true;
  pool_->RunRanges(sums.size(), kFloatsPerTask, [&](Range part) {
    float* values = sums.data() + part.begin;
    if (exact_) simd::CopyPlusZero(values, values, part.size());
    if (!simd::AllFinite(values, part.size())) finite = false;
  });
  return finite;
}

void SenderSum::SumDense(std::span<const std::span<float>> arrays) const {
  if (arrays[0].empty()) return;
  pool_->RunRanges(arrays[0].size(), kFloatsPerTask, [&](Range part) {
    const auto of = [&](size_t sender) { return arrays[sender].data() + part.begin; };
    for (const auto& [to, from] : order_) simd::Accumulate(of(to), of(from), part.size());
    for (size_t sender = 0; sender < arrays.size(); ++sender)
      simd::CopyPlusZero(of(sender), of(0), part.size());
  });
}

}  // namespace oarlock
