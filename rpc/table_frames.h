// The calls of table_calls.h as frames: see proto/pserver.proto.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "proto/pserver.pb.h"
#include "rpc/table_calls.h"

namespace oarlock {

// The arrays of one direction of a call, seen as one run of bytes that is used up from the front.
// It does not own them. Not thread-safe.
class CallData {
 public:
  void StartRequest(const CallEnvelope& envelope);
  void StartReply(const CallEnvelope& envelope);
  // Leaves no bytes, as in the reply to a call that failed.
  void Clear();

  size_t bytes_left() const { return bytes_left_; }
  bool done() const { return bytes_left_ == 0; }
  // Both move at most bytes_left(): out of the arrays, and into them.
  void Take(std::span<char> data);
  void Put(std::string_view data);

 private:
  template <typename T>
  void Add(std::span<T> array);
  template <typename Table, typename Floats>
  void AddRows(const std::vector<Table>& tables, Floats Table::* rows, bool bf16);
  std::span<char> Advance(size_t most_bytes);

  std::vector<std::span<char>> arrays_;
  size_t next_ = 0;
  size_t bytes_left_ = 0;
  // Values that travel as bf16 pass through `halves_`, one after another.
  std::vector<std::span<float>> narrowed_;
  std::vector<uint16_t> halves_;
};

pb::CallHeader HeaderOf(const CallEnvelope& envelope);

// These carry the part of an answer that lies in no array, which only a pull has.
void WriteReplyHead(const CallEnvelope& envelope, pb::Frame& head);
void ReadReplyHead(const pb::Frame& head, CallEnvelope& envelope);

// A call as a server receives it. It owns the call's arrays, and keeps their memory from call to
// call. Not thread-safe.
class ReceivedCall {
 public:
  // A Mistake if the header is malformed or asks for too much memory. The envelope is then of no
  // use until the next Reset.
  Status Reset(const pb::CallHeader& header);
  CallEnvelope& envelope() { return envelope_; }

 private:
  CallEnvelope envelope_;
  std::vector<uint64_t> keys_;
  std::vector<uint32_t> features_;
  std::vector<float> floats_;
  std::vector<uint8_t> has_rows_;
};

}  // namespace oarlock
