// A TableCall as frames: see proto/pserver.proto.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "proto/pserver.pb.h"
#include "rpc/table_call.h"

namespace oarlock {

// The arrays of one direction of a call, seen as one run of bytes that is used up from the front.
class CallData {
 public:
  void StartRequest(const TableCall& call);
  void StartReply(const TableCall& call);

  size_t bytes_left() const { return bytes_left_; }
  bool done() const { return bytes_left_ == 0; }
  // Both move at most bytes_left(): out of the arrays, and into them.
  void Take(std::span<char> data);
  void Put(std::string_view data);

 private:
  template <typename T>
  void Add(std::span<T> array);
  void AddValues(const TableSlice& table);
  void Clear(const TableCall& call);
  std::span<char> Advance(size_t most_bytes);

  std::vector<std::span<char>> arrays_;
  size_t next_ = 0;
  size_t bytes_left_ = 0;
  // Values that travel as bf16 pass through `halves_`, one after another.
  std::vector<std::span<float>> narrowed_;
  std::vector<uint16_t> halves_;
  size_t used_halves_ = 0;
};

void WriteHeader(const TableCall& call, pb::CallHeader& header);

// A call as a server receives it, with memory for its arrays that is kept from call to call.
class ReceivedCall {
 public:
  // A Mistake if the header is malformed or asks for too much memory.
  Status Reset(const pb::CallHeader& header);
  TableCall& call() { return call_; }

 private:
  TableCall call_;
  std::vector<uint64_t> keys_;
  std::vector<uint32_t> features_;
  std::vector<float> values_;
};

}  // namespace oarlock
