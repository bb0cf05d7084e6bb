#include "rpc/call_arrays.h"

#include <utility>

#include "rpc/master_api.h"

namespace oarlock {
namespace {

constexpr int64_t kMostValuesInCall = int64_t{1} << 30;
constexpr size_t kArrayAlignment = 64;

size_t Aligned(size_t bytes) {
  return (bytes + kArrayAlignment - 1) / kArrayAlignment * kArrayAlignment;
}

class ArrayList {
 public:
  template <typename T>
  void Add(std::span<T> array, bool may_narrow = false) {
    auto* first = const_cast<std::remove_const_t<T>*>(array.data());
    if (array.empty()) return;
    arrays.push_back({{reinterpret_cast<char*>(first), array.size_bytes()}, may_narrow});
  }
  template <typename Table, typename Array>
  void AddEach(const std::vector<Table>& tables, Array Table::* array, bool may_narrow = false) {
    for (const Table& table : tables) Add(table.*array, may_narrow);
  }

  std::vector<CallArray> arrays;
};

void ListRequest(const StepCall& step, ArrayList& list) {
  list.AddEach(step.tables, &StepCall::Table::gradients, step.bf16);
  list.AddEach(step.tables, &StepCall::Table::keys);
  list.AddEach(step.tables, &StepCall::Table::features);
  list.Add(step.dense_sums);
}

void ListRequest(const PullCall& pull, ArrayList& list) {
  list.AddEach(pull.tables, &PullCall::Table::keys);
  list.AddEach(pull.tables, &PullCall::Table::features);
}

void ListRequest(const PushCall& push, ArrayList& list) {
  list.AddEach(push.tables, &PushCall::Table::gradients, push.bf16);
  list.Add(push.dense_gradients);
}

void ListRequest(const LookupCall& lookup, ArrayList& list) {
  list.AddEach(lookup.tables, &LookupCall::Table::keys);
}

template <typename Table>
void ListRows(const std::vector<Table>& tables, bool bf16, std::span<float> dense,
              ArrayList& list) {
  list.AddEach(tables, &Table::weights, bf16);
  list.AddEach(tables, &Table::has_rows);
  list.Add(dense);
}

template <typename Table>
void DescribeTables(const std::vector<Table>& tables, pb::CallHeader& header) {
  for (const Table& table : tables) {
    pb::CallHeader::Table& told = *header.add_tables();
    told.set_width(table.width);
    if constexpr (requires { table.gradients; })
      told.set_pushed(std::ssize(table.gradients) / table.width);
    if constexpr (requires { table.keys; }) {
      told.set_keys(std::ssize(table.keys));
      told.set_pulled(std::ssize(table.weights) / table.width);
      told.set_tells_has_rows(!table.has_rows.empty());
    }
  }
}

void Describe(const StepCall& step, pb::CallHeader& header) {
  pb::CallHeader::Step& told = *header.mutable_step();
  told.set_round(step.round);
  if (step.pushed_step) told.set_pushed_step(*step.pushed_step);
  told.set_rows(step.rows);
  told.set_pulls(step.pulls);
  header.set_bf16(step.bf16);
  header.set_dense_floats(std::ssize(step.dense_sums));
}

void Describe(const PullCall& pull, pb::CallHeader& header) {
  header.mutable_pull()->set_attempt(pull.attempt);
  if (pull.granted_step) header.mutable_pull()->set_granted_step(*pull.granted_step);
  header.set_bf16(pull.bf16);
  header.set_dense_floats(std::ssize(pull.dense_weights));
}

void Describe(const PushCall& push, pb::CallHeader& header) {
  header.mutable_push()->set_attempt(push.attempt);
  header.mutable_push()->set_rows(push.rows);
  header.set_bf16(push.bf16);
  header.set_dense_floats(std::ssize(push.dense_gradients));
}

void Describe(const LookupCall& lookup, pb::CallHeader& header) {
  header.mutable_lookup();
  header.set_dense_floats(std::ssize(lookup.dense_weights));
}

// Hands out consecutive arrays of some memory.
class Placer {
 public:
  explicit Placer(char* memory) : next_(memory) {}

  template <typename T>
  std::span<T> Take(size_t count) {
    return {reinterpret_cast<T*>(std::exchange(next_, next_ + Aligned(count * sizeof(T)))), count};
  }

  template <typename Table>
  std::vector<Table> TakeTables(const pb::CallHeader& header) {
    std::vector<Table> tables;
    for (const pb::CallHeader::Table& told : header.tables()) {
      Table& table = tables.emplace_back(Table{told.width()});
      if constexpr (requires { table.gradients; })
        table.gradients = Take<float>(told.pushed() * told.width());
      if constexpr (requires { table.features; }) table.features = Take<uint32_t>(told.keys());
      if constexpr (requires { table.keys; }) {
        table.keys = Take<uint64_t>(told.keys());
        table.weights = Take<float>(told.pulled() * told.width());
        table.has_rows = Take<uint8_t>(told.tells_has_rows() ? told.pulled() : 0);
      }
    }
    return tables;
  }

 private:
  char* next_;
};

}  // namespace

std::vector<CallArray> RequestArrays(const CallEnvelope& envelope) {
  ArrayList list;
  std::visit([&](const auto& call) { ListRequest(call, list); }, envelope.call);
  return std::move(list.arrays);
}

std::vector<CallArray> ReplyArrays(const CallEnvelope& envelope) {
  ArrayList list;
  if (const auto* step = std::get_if<StepCall>(&envelope.call)) {
    ListRows(step->tables, step->bf16, step->dense_sums, list);
  } else if (const auto* pull = std::get_if<PullCall>(&envelope.call)) {
    ListRows(pull->tables, pull->bf16, pull->dense_weights, list);
  } else if (const auto* lookup = std::get_if<LookupCall>(&envelope.call)) {
    ListRows(lookup->tables, false, lookup->dense_weights, list);
  }
  return std::move(list.arrays);
}

pb::CallHeader HeaderOf(const CallEnvelope& envelope) {
  pb::CallHeader header;
  header.mutable_term()->set_generation(envelope.term.generation);
  header.mutable_term()->set_view(envelope.term.view);
  header.set_sender(envelope.sender);
  std::visit(
      [&](const auto& call) {
        Describe(call, header);
        DescribeTables(call.tables, header);
      },
      envelope.call);
  return header;
}

StatusOr<size_t> BytesOfCall(const pb::CallHeader& header) {
  if (header.kind_case() == pb::CallHeader::KIND_NOT_SET) return Mistake("unknown kind of call");
  // Each direction has the limit to itself.
  struct Count {
    Status Add(int64_t rows, int width) {
      if (rows < 0 || width < 1 || rows > (kMostValuesInCall - values) / width) {
        return Mistake("a call may carry from 0 to ", WithCommas(kMostValuesInCall),
                       " numbers; lower train.batch_size, or add pservers");
      }
      values += rows * width;
      return OkStatus();
    }
    int64_t values = 0;
  } pushed, pulled, keys;
  OARLOCK_TRY(pushed.Add(header.dense_floats(), 1));
  size_t bytes = Aligned(header.dense_floats() * sizeof(float));
  for (const pb::CallHeader::Table& table : header.tables()) {
    OARLOCK_TRY(keys.Add(table.keys(), 1));
    OARLOCK_TRY(pushed.Add(table.pushed(), table.width()));
    OARLOCK_TRY(pulled.Add(table.pulled(), table.width()));
    if (!header.has_step() && table.pulled() != table.keys())
      return Mistake("a call must have room for the rows of its keys");
    bytes += Aligned(table.keys() * sizeof(uint64_t)) + Aligned(table.keys() * sizeof(uint32_t)) +
             Aligned(table.pushed() * table.width() * sizeof(float)) +
             Aligned(table.pulled() * table.width() * sizeof(float)) + Aligned(table.pulled());
  }
  return bytes;
}

CallEnvelope PlaceCall(const pb::CallHeader& header, char* memory) {
  CallEnvelope envelope{{header.term().generation(), header.term().view()}, header.sender()};
  Placer placer(memory);
  const std::span dense = placer.Take<float>(header.dense_floats());
  if (header.has_step()) {
    const pb::CallHeader::Step& told = header.step();
    StepCall step{told.round(),  {},
                  told.rows(),   told.pulls(),
                  header.bf16(), placer.TakeTables<StepCall::Table>(header),
                  dense};
    if (told.has_pushed_step()) step.pushed_step = told.pushed_step();
    envelope.call = std::move(step);
  } else if (header.has_pull()) {
    PullCall pull{header.pull().attempt(),
                  {},
                  header.bf16(),
                  placer.TakeTables<PullCall::Table>(header),
                  dense};
    if (header.pull().has_granted_step()) pull.granted_step = header.pull().granted_step();
    envelope.call = std::move(pull);
  } else if (header.has_push()) {
    envelope.call = PushCall{header.push().attempt(), header.push().rows(), header.bf16(),
                             placer.TakeTables<PushCall::Table>(header), dense};
  } else {
    envelope.call = LookupCall{placer.TakeTables<LookupCall::Table>(header), dense};
  }
  return envelope;
}

pb::Frame ReplyHeadOf(const CallEnvelope& envelope, const Status& outcome) {
  pb::Frame head;
  if (!outcome.ok()) {
    *head.mutable_failure() = ToFailure(outcome);
  } else if (const auto* step = std::get_if<StepCall>(&envelope.call)) {
    head.mutable_pulled()->set_tables_full(step->tables_full);
  } else if (const auto* pull = std::get_if<PullCall>(&envelope.call)) {
    head.mutable_pulled()->set_applied_steps(pull->applied_steps);
    head.mutable_pulled()->set_tables_full(pull->tables_full);
  }
  return head;
}

void ReadReplyHead(const pb::Frame& head, CallEnvelope& envelope) {
  if (auto* step = std::get_if<StepCall>(&envelope.call)) {
    step->tables_full = head.pulled().tables_full();
  } else if (auto* pull = std::get_if<PullCall>(&envelope.call)) {
    pull->applied_steps = head.pulled().applied_steps();
    pull->tables_full = head.pulled().tables_full();
  }
}

}  // namespace oarlock
