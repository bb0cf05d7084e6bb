// pb::Frame on the wire, with its data copied straight between gRPC's buffers and a call's arrays.
// Going through the message's own string would copy every byte twice more.
#pragma once

#include <absl/functional/function_ref.h>
#include <grpcpp/support/byte_buffer.h>

#include "rpc/table_frames.h"

namespace oarlock {

// Both ends handle the frames of this method as bytes.
inline constexpr const char* kExchangeMethod = "/oarlock.pb.PserverService/Exchange";

// `head`, which has no data of its own, with up to `most_bytes` taken from `data`.
grpc::ByteBuffer EncodeFrame(const pb::Frame& head, CallData& data, size_t most_bytes);

// Gives the fields before the data to `on_head`, and then puts the data into `data`.
Status DecodeFrame(grpc::ByteBuffer& bytes, absl::FunctionRef<Status(const pb::Frame&)> on_head,
                   CallData& data);

}  // namespace oarlock
