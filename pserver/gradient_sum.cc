#include "pserver/gradient_sum.h"

#include <algorithm>

#include "base/simd.h"

namespace oarlock {
namespace {

OARLOCK_CLONED void AddRows(std::span<const float> rows, std::span<const uint32_t> positions,
                            size_t width, float* sums) {
  for (size_t i = 0; i < positions.size(); ++i) {
    simd::Add(sums + positions[i] * width, rows.data() + i * width, width);
  }
}

}  // namespace

void GradientSum::Start(const Keys& keys, std::span<const float> gradients, size_t width,
                        size_t most_keys, ThreadPool& pool) {
  width_ = width;
  most_keys_ = most_keys;
  keys_ = keys;
  indexed_ = false;
  if (gradients_.size() < most_keys * width) gradients_.resize(most_keys * width);
  pool.RunRanges(gradients.size(), kFloatsPerTask, [&](Range range) {
    std::copy_n(gradients.data() + range.begin, range.size(), gradients_.data() + range.begin);
  });
}

void GradientSum::Add(const Keys& keys, std::span<const float> gradients, const FeatureOrder& order,
                      ThreadPool& pool) {
  if (!std::exchange(indexed_, true)) {
    set_.Reset(most_keys_);
    for (const uint64_t key : keys_.keys) set_.Add(key);
  }
  const auto place = [&](uint32_t feature) {
    const auto found = order.find(feature);
    return found != order.end() ? found->second : 0;
  };
  const size_t known = set_.size();
  keys_.features.resize(known + keys.keys.size());
  keys_.rows.resize(known + keys.keys.size());
  positions_.resize(keys.keys.size());
  for (size_t i = 0; i < keys.keys.size(); ++i) {
    const uint32_t position = positions_[i] = set_.Add(keys.keys[i]);
    keys_.rows[position] = keys.rows[i];
    uint32_t& feature = keys_.features[position];
    feature = position < known ? feature : keys.features[i];
    if (feature != keys.features[i] && place(keys.features[i]) < place(feature)) {
      feature = keys.features[i];
    }
  }
  keys_.keys.insert(keys_.keys.end(), set_.keys().begin() + known, set_.keys().end());
  keys_.features.resize(set_.size());
  keys_.rows.resize(set_.size());
  float* const fresh = gradients_.data() + known * width_;
  pool.RunRanges((set_.size() - known) * width_, kFloatsPerTask,
                 [&](Range part) { std::fill_n(fresh + part.begin, part.size(), 0.0F); });
  // The added keys are distinct, so no two tasks add to one row.
  pool.RunRanges(positions_.size(), kFloatsPerTask / width_ + 1, [&](Range part) {
    AddRows(gradients.subspan(part.begin * width_),
            std::span(positions_).subspan(part.begin, part.size()), width_, gradients_.data());
  });
}

}  // namespace oarlock
