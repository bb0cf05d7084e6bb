#pragma once

#include <cstddef>
#include <vector>

namespace oarlock {

// Hands out again the memory that a run is done with. It owns none of it. Not thread-safe.
class Recycler {
 public:
  struct Span {
    void* data = nullptr;
    size_t bytes = 0;
  };

  void Give(Span span) {
    if (span.bytes < kLeastBytes) return;
    if (spans_.size() == kMostSpans) spans_.erase(spans_.begin());
    spans_.push_back(span);
  }

  // The span given last of those that fit `bytes` with little to spare, or else an empty one.
  Span Take(size_t bytes) {
    for (size_t i = spans_.size(); i > 0; --i) {
      const Span span = spans_[i - 1];
      if (span.bytes < bytes || span.bytes / 2 > bytes) continue;
      spans_.erase(spans_.begin() + static_cast<ptrdiff_t>(i - 1));
      return span;
    }
    return {};
  }

  void Forget() { spans_.clear(); }

 private:
  // Smaller values hardly fill the cache, and older spans have left it.
  static constexpr size_t kLeastBytes = 4096;
  static constexpr size_t kMostSpans = 16;

  std::vector<Span> spans_;
};

}  // namespace oarlock
