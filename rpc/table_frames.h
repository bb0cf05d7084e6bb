// The data of a call as a stream of bytes, which frames carry: see proto/pserver.proto.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "rpc/call_arrays.h"

namespace oarlock {

// The arrays of one direction of a call, seen as one run of bytes that is used up from the front.
// It does not own them. Not thread-safe.
class CallData {
 public:
  void StartRequest(const CallEnvelope& envelope) { Start(RequestArrays(envelope)); }
  void StartReply(const CallEnvelope& envelope) { Start(ReplyArrays(envelope)); }
  // Leaves no bytes, as in the reply to a call that failed.
  void Clear() { Start({}); }

  size_t bytes_left() const { return bytes_left_; }
  bool done() const { return bytes_left_ == 0; }
  // Both move at most bytes_left(): out of the arrays, and into them.
  void Take(std::span<char> data);
  void Put(std::string_view data);

 private:
  void Start(std::span<const CallArray> arrays);
  std::span<char> Advance(size_t most_bytes);

  std::vector<std::span<char>> arrays_;
  size_t next_ = 0;
  size_t bytes_left_ = 0;
  // Values that travel as bf16 pass through `halves_`, one after another.
  std::vector<std::span<float>> narrowed_;
  std::vector<uint16_t> halves_;
};

// A call as a server receives it. It owns the call's arrays, and keeps their memory from call to
// call. Not thread-safe.
class ReceivedCall {
 public:
  // Fails as BytesOfCall. The envelope is then of no use until the next Reset.
  Status Reset(const pb::CallHeader& header);
  CallEnvelope& envelope() { return envelope_; }

 private:
  CallEnvelope envelope_;
  std::vector<char> memory_;
};

}  // namespace oarlock
