#include "rpc/table_frames.h"

#include <algorithm>
#include <cstring>

#include "base/half.h"

namespace oarlock {
namespace {

using Kind = TableCall::Kind;

constexpr int64_t kMostValuesInCall = int64_t{1} << 30;

template <typename T>
std::span<T> Sized(std::vector<T>& storage, size_t size) {
  if (storage.size() < size) storage.resize(size);
  return std::span(storage).first(size);
}

template <typename T>
std::span<T> TakeFirst(std::span<T>& rest, size_t count) {
  const std::span<T> first = rest.first(std::min(count, rest.size()));
  rest = rest.subspan(first.size());
  return first;
}

}  // namespace

template <typename T>
void CallData::Add(std::span<T> array) {
  // Only a server calls Put on a request, and there the arrays are its own.
  auto* first = const_cast<std::remove_const_t<T>*>(array.data());
  if (!array.empty()) arrays_.emplace_back(reinterpret_cast<char*>(first), array.size_bytes());
  bytes_left_ += array.size_bytes();
}

void CallData::AddValues(const TableSlice& table) {
  if (!table.bf16) {
    Add(table.values);
    return;
  }
  narrowed_.push_back(table.values);
  Add(std::span(halves_).subspan(used_halves_, table.values.size()));
  used_halves_ += table.values.size();
}

void CallData::Clear(const TableCall& call) {
  arrays_.clear();
  narrowed_.clear();
  next_ = bytes_left_ = used_halves_ = 0;
  size_t halves = 0;
  for (const TableSlice& table : call.tables) halves += table.bf16 ? table.values.size() : 0;
  Sized(halves_, halves);
}

void CallData::StartRequest(const TableCall& call) {
  Clear(call);
  for (const TableSlice& table : call.tables) {
    if (call.kind == Kind::kPush) AddValues(table);
    if (call.kind != Kind::kPush) Add(table.keys);
    if (call.kind == Kind::kPull) Add(table.features);
  }
}

void CallData::StartReply(const TableCall& call) {
  Clear(call);
  for (const TableSlice& table : call.tables) {
    if (call.kind != Kind::kPush) AddValues(table);
  }
}

std::span<char> CallData::Advance(size_t most_bytes) {
  const std::span<char> bytes = TakeFirst(arrays_[next_], most_bytes);
  if (arrays_[next_].empty()) ++next_;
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

void WriteHeader(const TableCall& call, pb::CallHeader& header) {
  header.Clear();
  header.set_kind(static_cast<pb::CallHeader::Kind>(call.kind));
  header.mutable_term()->set_generation(call.term.generation);
  header.mutable_term()->set_view(call.term.view);
  header.set_step(call.step);
  header.set_sender(call.sender);
  header.set_rows(call.rows);
  if (call.granted_step) header.set_granted_step(*call.granted_step);
  for (const TableSlice& slice : call.tables) {
    pb::CallHeader::Table& table = *header.add_tables();
    table.set_keys(std::ssize(slice.values) / slice.width);
    table.set_width(slice.width);
    table.set_bf16(slice.bf16);
  }
}

Status ReceivedCall::Reset(const pb::CallHeader& header) {
  if (!pb::CallHeader::Kind_IsValid(header.kind())) return Mistake("unknown kind of call");
  int64_t key_count = 0;
  int64_t value_count = 0;
  for (const pb::CallHeader::Table& table : header.tables()) {
    if (table.keys() < 0 || table.width() < 1 ||
        table.keys() > (kMostValuesInCall - value_count) / table.width()) {
      return Mistake("a call may carry from 0 to ", WithCommas(kMostValuesInCall),
                     " numbers; lower train.batch_size, or add pservers");
    }
    key_count += table.keys();
    value_count += table.keys() * table.width();
  }
  call_.kind = static_cast<Kind>(header.kind());
  call_.term = {header.term().generation(), header.term().view()};
  call_.step = header.step();
  call_.sender = header.sender();
  call_.rows = header.rows();
  call_.granted_step =
      header.has_granted_step() ? std::optional(header.granted_step()) : std::nullopt;
  call_.tables.clear();
  call_.tables_full = false;
  std::span keys = Sized(keys_, call_.kind != Kind::kPush ? key_count : 0);
  std::span features = Sized(features_, call_.kind == Kind::kPull ? key_count : 0);
  std::span values = Sized(values_, value_count);
  for (const pb::CallHeader::Table& table : header.tables()) {
    call_.tables.push_back({table.width(), TakeFirst(keys, table.keys()),
                            TakeFirst(features, table.keys()),
                            TakeFirst(values, table.keys() * table.width()), table.bf16()});
  }
  return OkStatus();
}

}  // namespace oarlock
