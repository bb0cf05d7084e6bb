#include "rpc/table_frames.h"

#include <algorithm>
#include <cstring>

#include "base/half.h"

namespace oarlock {

void CallData::Start(std::span<const CallArray> arrays) {
  arrays_.assign(1, {});  // For the halves.
  narrowed_.clear();
  size_t halves = 0;
  bytes_left_ = 0;
  for (const auto& [bytes, may_narrow] : arrays) {
    if (may_narrow) {
      narrowed_.emplace_back(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float));
      halves += narrowed_.back().size();
    } else {
      arrays_.push_back(bytes);
      bytes_left_ += bytes.size();
    }
  }
  if (halves_.size() < halves) halves_.resize(halves);
  arrays_[0] = {reinterpret_cast<char*>(halves_.data()), halves * sizeof(uint16_t)};
  bytes_left_ += arrays_[0].size();
  next_ = halves > 0 ? 0 : 1;
}

std::span<char> CallData::Advance(size_t most_bytes) {
  std::span<char>& rest = arrays_[next_];
  const std::span<char> bytes = rest.first(std::min(most_bytes, rest.size()));
  rest = rest.subspan(bytes.size());
  if (rest.empty()) ++next_;
  bytes_left_ -= bytes.size();
  return bytes;
}

void CallData::Take(std::span<char> data) {
  uint16_t* halves = halves_.data();
  for (const std::span<float> values : narrowed_) halves = Bf16::Pack(values, halves);
  narrowed_.clear();
  while (!data.empty()) {
    const std::span<char> bytes = Advance(data.size());
    std::memcpy(data.data(), bytes.data(), bytes.size());
    data = data.subspan(bytes.size());
  }
}

void CallData::Put(std::string_view data) {
  while (!data.empty()) {
    const std::span<char> bytes = Advance(data.size());
    std::memcpy(bytes.data(), data.data(), bytes.size());
    data.remove_prefix(bytes.size());
  }
  if (!done()) return;
  const uint16_t* halves = halves_.data();
  for (const std::span<float> values : narrowed_) halves = Bf16::Unpack(halves, values);
  narrowed_.clear();
}

Status ReceivedCall::Reset(const pb::CallHeader& header) {
  OARLOCK_ASSIGN(const size_t bytes, BytesOfCall(header));
  if (memory_.size() < bytes) memory_.resize(bytes);
  envelope_ = PlaceCall(header, memory_.data());
  return OkStatus();
}

}  // namespace oarlock
