#include "rpc/frame_codec.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

namespace oarlock {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// Every field of a frame has wire type 2, which is a length and then that many bytes.
constexpr uint32_t TagOf(int field) { return field << 3 | 2; }
constexpr uint32_t kDataTag = TagOf(pb::Frame::kDataFieldNumber);

Status Malformed() { return Mistake("a frame is malformed"); }

bool ReadField(CodedInputStream& input, google::protobuf::MessageLite& field) {
  int size = 0;
  std::string bytes;
  return input.ReadVarintSizeAsInt(&size) && input.ReadString(&bytes, size) &&
         field.ParseFromString(bytes);
}

}  // namespace

grpc::ByteBuffer EncodeFrame(const pb::Frame& head, CallData& data, size_t most_bytes) {
  const size_t data_bytes = std::min(data.bytes_left(), most_bytes);
  const grpc::Slice slice(head.ByteSizeLong() + 1 + CodedOutputStream::VarintSize64(data_bytes) +
                          data_bytes);
  uint8_t* out = head.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  out = CodedOutputStream::WriteTagToArray(kDataTag, out);
  out = CodedOutputStream::WriteVarint64ToArray(data_bytes, out);
  data.Take({reinterpret_cast<char*>(out), data_bytes});
  return {&slice, 1};
}

Status DecodeFrame(grpc::ByteBuffer& bytes, absl::FunctionRef<Status(const pb::Frame&)> on_head,
                   CallData& data) {
  if (bytes.Length() == 0) return on_head(pb::Frame());
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  pb::Frame head;
  uint32_t tag = input.ReadTag();
  for (; tag != 0 && tag != kDataTag; tag = input.ReadTag()) {
    bool ok = false;
    if (tag == TagOf(pb::Frame::kCallFieldNumber)) {
      ok = ReadField(input, *head.mutable_call());
    } else if (tag == TagOf(pb::Frame::kFailureFieldNumber)) {
      ok = ReadField(input, *head.mutable_failure());
    } else if (tag == TagOf(pb::Frame::kPulledFieldNumber)) {
      ok = ReadField(input, *head.mutable_pulled());
    }
    if (!ok) return Malformed();
  }
  int left = 0;
  if (tag == kDataTag && !input.ReadVarintSizeAsInt(&left)) return Malformed();
  OARLOCK_TRY(on_head(head));
  if (std::cmp_greater(left, data.bytes_left()))
    return Mistake("a call has more data than its header says");
  while (left > 0) {
    const void* next = nullptr;
    int size = 0;
    if (!input.GetDirectBufferPointer(&next, &size)) return Malformed();
    size = std::min(size, left);
    data.Put({static_cast<const char*>(next), static_cast<size_t>(size)});
    input.Skip(size);
    left -= size;
  }
  return OkStatus();
}

}  // namespace oarlock
