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

// The part of `from` that has `width` values for each key in `range`.
template <typename From, typename To>
void CopyPart(const From& from, Range range, To& to, size_t width = 1) {
  std::copy_n(from.data() + range.begin * width, range.size() * width,
              to.data() + range.begin * width);
}

}  // namespace

void Keys::Assign(const PullCall::Table& pulled, ThreadPool& pool) {
  Resize(pulled.keys.size());
  pool.RunRanges(keys.size(), kFloatsPerTask / 3, [&](Range range) {
    CopyPart(pulled.keys, range, keys);
    CopyPart(pulled.features, range, features);
  });
}

void GradientSum::Start(const Keys& keys, std::span<const float> gradients, size_t width,
                        size_t most_keys, ThreadPool& pool) {
  width_ = width;
  most_keys_ = most_keys;
  keys_.Resize(keys.keys.size());
  indexed_ = false;
  if (gradients_.size() < most_keys * width) gradients_.resize(most_keys * width);
  pool.RunRanges(keys.keys.size(), kFloatsPerTask / width + 1, [&](Range range) {
    CopyPart(keys.keys, range, keys_.keys);
    CopyPart(keys.features, range, keys_.features);
    CopyPart(keys.rows, range, keys_.rows);
    CopyPart(gradients, range, gradients_, width);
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
