#include "rpc/table_frames.h"

#include <algorithm>
#include <cstring>

#include "base/half.h"

namespace oarlock {
namespace {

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

void AddTable(size_t keys, int width, pb::CallHeader& header) {
  pb::CallHeader::Table& table = *header.add_tables();
  table.set_keys(static_cast<int64_t>(keys));
  table.set_width(width);
}

void Describe(const PullCall& pull, pb::CallHeader& header) {
  header.mutable_pull()->set_step(pull.step);
  header.mutable_pull()->set_bf16(pull.bf16);
  if (pull.granted_step) header.mutable_pull()->set_granted_step(*pull.granted_step);
  for (const auto& table : pull.tables) AddTable(table.keys.size(), table.width, header);
  header.set_dense_floats(std::ssize(pull.dense_weights));
}

void Describe(const PushCall& push, pb::CallHeader& header) {
  header.mutable_push()->set_step(push.step);
  header.mutable_push()->set_rows(push.rows);
  header.mutable_push()->set_bf16(push.bf16);
  for (const auto& [width, gradients] : push.tables)
    AddTable(gradients.size() / width, width, header);
  header.set_dense_floats(std::ssize(push.dense_gradients));
}

void Describe(const LookupCall& lookup, pb::CallHeader& header) {
  header.mutable_lookup();
  for (const auto& table : lookup.tables) AddTable(table.keys.size(), table.width, header);
  header.set_dense_floats(std::ssize(lookup.dense_weights));
}

void Describe(const ProbeCall& probe, pb::CallHeader& header) {
  header.mutable_probe();
  for (const auto& table : probe.tables) AddTable(table.keys.size(), 0, header);
}

}  // namespace

template <typename T>
void CallData::Add(std::span<T> array) {
  // Only a server calls Put on a request, and there the arrays are its own.
  auto* first = const_cast<std::remove_const_t<T>*>(array.data());
  if (!array.empty()) arrays_.emplace_back(reinterpret_cast<char*>(first), array.size_bytes());
  bytes_left_ += array.size_bytes();
}

template <typename Table, typename Floats>
void CallData::AddRows(const std::vector<Table>& tables, Floats Table::* rows, bool bf16) {
  size_t halves = 0;
  for (const Table& table : tables) {
    const Floats values = table.*rows;
    if (bf16) {
      narrowed_.emplace_back(const_cast<float*>(values.data()), values.size());
      halves += values.size();
    } else {
      Add(values);
    }
  }
  Add(Sized(halves_, halves));
}

void CallData::Clear() {
  arrays_.clear();
  narrowed_.clear();
  next_ = bytes_left_ = 0;
}

void CallData::StartRequest(const CallEnvelope& envelope) {
  Clear();
  if (const auto* pull = std::get_if<PullCall>(&envelope.call)) {
    for (const auto& table : pull->tables) {
      Add(table.keys);
      Add(table.features);
    }
  } else if (const auto* push = std::get_if<PushCall>(&envelope.call)) {
    AddRows(push->tables, &PushCall::Table::gradients, push->bf16);
    Add(push->dense_gradients);
  } else if (const auto* lookup = std::get_if<LookupCall>(&envelope.call)) {
    for (const auto& table : lookup->tables) Add(table.keys);
  } else {
    for (const auto& table : std::get<ProbeCall>(envelope.call).tables) Add(table.keys);
  }
}

void CallData::StartReply(const CallEnvelope& envelope) {
  Clear();
  if (const auto* pull = std::get_if<PullCall>(&envelope.call)) {
    AddRows(pull->tables, &PullCall::Table::weights, pull->bf16);
    Add(pull->dense_weights);
  } else if (const auto* lookup = std::get_if<LookupCall>(&envelope.call)) {
    for (const auto& table : lookup->tables) {
      Add(table.weights);
      Add(table.has_rows);
    }
    Add(lookup->dense_weights);
  } else if (const auto* probe = std::get_if<ProbeCall>(&envelope.call)) {
    for (const auto& table : probe->tables) Add(table.has_rows);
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

pb::CallHeader HeaderOf(const CallEnvelope& envelope) {
  pb::CallHeader header;
  header.mutable_term()->set_generation(envelope.term.generation);
  header.mutable_term()->set_view(envelope.term.view);
  header.set_sender(envelope.sender);
  std::visit([&](const auto& call) { Describe(call, header); }, envelope.call);
  return header;
}

void WriteReplyHead(const CallEnvelope& envelope, pb::Frame& head) {
  if (const auto* pull = std::get_if<PullCall>(&envelope.call)) {
    head.mutable_pulled()->set_applied_steps(pull->applied_steps);
    head.mutable_pulled()->set_tables_full(pull->tables_full);
  }
}

void ReadReplyHead(const pb::Frame& head, CallEnvelope& envelope) {
  if (auto* pull = std::get_if<PullCall>(&envelope.call)) {
    pull->applied_steps = head.pulled().applied_steps();
    pull->tables_full = head.pulled().tables_full();
  }
}

Status ReceivedCall::Reset(const pb::CallHeader& header) {
  if (header.kind_case() == pb::CallHeader::KIND_NOT_SET) return Mistake("unknown kind of call");
  int64_t key_count = 0;
  int64_t value_count = 0;
  const auto count = [&](int64_t rows, int width) -> Status {
    if (rows < 0 || width < 1 || rows > (kMostValuesInCall - value_count) / width) {
      return Mistake("a call may carry from 0 to ", WithCommas(kMostValuesInCall),
                     " numbers; lower train.batch_size, or add pservers");
    }
    value_count += rows * width;
    return OkStatus();
  };
  OARLOCK_TRY(count(header.dense_floats(), 1));
  for (const pb::CallHeader::Table& table : header.tables()) {
    OARLOCK_TRY(count(table.keys(), header.has_probe() ? 1 : table.width()));
    key_count += table.keys();
  }
  envelope_ = {{header.term().generation(), header.term().view()}, header.sender()};
  std::span keys = Sized(keys_, header.has_push() ? 0 : key_count);
  std::span features = Sized(features_, header.has_pull() ? key_count : 0);
  std::span has_rows = Sized(has_rows_, header.has_lookup() || header.has_probe() ? key_count : 0);
  std::span floats = Sized(floats_, header.has_probe() ? 0 : value_count);
  const auto rows_of = [&](const auto& table) {
    return TakeFirst(floats, table.keys() * table.width());
  };
  // In each case, the floats that the tables leave over are for the dense parameters.
  if (header.has_pull()) {
    PullCall pull{.step = header.pull().step(), .bf16 = header.pull().bf16()};
    if (header.pull().has_granted_step()) pull.granted_step = header.pull().granted_step();
    for (const auto& table : header.tables()) {
      pull.tables.push_back({table.width(), TakeFirst(keys, table.keys()),
                             TakeFirst(features, table.keys()), rows_of(table)});
    }
    pull.dense_weights = floats;
    envelope_.call = std::move(pull);
  } else if (header.has_push()) {
    PushCall push{header.push().step(), header.push().rows(), header.push().bf16()};
    for (const auto& table : header.tables())
      push.tables.push_back({table.width(), rows_of(table)});
    push.dense_gradients = floats;
    envelope_.call = std::move(push);
  } else if (header.has_lookup()) {
    LookupCall lookup;
    for (const auto& table : header.tables()) {
      lookup.tables.push_back({table.width(), TakeFirst(keys, table.keys()), rows_of(table),
                               TakeFirst(has_rows, table.keys())});
    }
    lookup.dense_weights = floats;
    envelope_.call = std::move(lookup);
  } else {
    ProbeCall probe;
    for (const auto& table : header.tables())
      probe.tables.push_back({TakeFirst(keys, table.keys()), TakeFirst(has_rows, table.keys())});
    envelope_.call = std::move(probe);
  }
  return OkStatus();
}

}  // namespace oarlock
