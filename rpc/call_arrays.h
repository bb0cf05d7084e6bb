// The calls of table_calls.h as a header and a list of arrays, which is what any transport carries.
#pragma once

#include <span>
#include <vector>

#include "proto/pserver.pb.h"
#include "rpc/table_calls.h"

namespace oarlock {

struct CallArray {
  std::span<char> bytes;
  bool may_narrow = false;  // It holds floats that a wire may carry as bf16.
};

// Those that are not empty, in the order that proto/pserver.proto gives. Only a server may write to
// the arrays of a request.
std::vector<CallArray> RequestArrays(const CallEnvelope& envelope);
std::vector<CallArray> ReplyArrays(const CallEnvelope& envelope);

pb::CallHeader HeaderOf(const CallEnvelope& envelope);
// The memory that PlaceCall needs. A Mistake if the header is malformed or asks for too much.
StatusOr<size_t> BytesOfCall(const pb::CallHeader& header);
// A call whose arrays lie in `memory`, which must be aligned for keys. BytesOfCall must have
// accepted the header. One header always gives the same places.
CallEnvelope PlaceCall(const pb::CallHeader& header, char* memory);

// These carry the part of an answer that lies in no array.
// The head of a failed call has only `outcome`.
pb::Frame ReplyHeadOf(const CallEnvelope& envelope, const Status& outcome);
void ReadReplyHead(const pb::Frame& head, CallEnvelope& envelope);

}  // namespace oarlock
