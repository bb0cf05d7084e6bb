#include "pserver/parameters.h"

#include <algorithm>

#include "base/activity.h"
#include "pserver/keys.h"

namespace oarlock {
namespace {

void CopyWeights(const std::optional<DenseShare>& dense, std::span<float> to) {
  if (dense) std::copy_n(dense->state.weights.data() + dense->floats.begin, to.size(), to.data());
}

}  // namespace

Status OwnedParameters::Answer(PullCall& pull, ThreadPool& pool) const {
  std::vector<uint32_t> rows;
  for (size_t t = 0; t < tables.size(); ++t) {
    const PullCall::Table& asked = pull.tables[t];
    rows.resize(asked.has_rows.size());
    OARLOCK_TRY(
        tables[t]->ReadRows(asked.keys, Table::Missing::kFirstWeights, asked.weights, rows, pool));
    MarkFound(rows, asked.has_rows);
  }
  CopyWeights(dense, pull.dense_weights);
  pull.applied_steps = steps;
  pull.tables_full = is_full;
  return OkStatus();
}

Status OwnedParameters::Answer(LookupCall& lookup, ThreadPool& pool) const {
  std::vector<uint32_t> rows;
  for (size_t t = 0; t < tables.size(); ++t) {
    const LookupCall::Table& asked = lookup.tables[t];
    rows.resize(asked.has_rows.size());
    OARLOCK_TRY(tables[t]->ReadRows(asked.keys, Table::Missing::kZeros, asked.weights, rows, pool));
    MarkFound(rows, asked.has_rows);
  }
  CopyWeights(dense, lookup.dense_weights);
  return OkStatus();
}

Status OwnedParameters::Change(absl::FunctionRef<Status()> apply) {
  const Activity activity("commit");
  if (failure.ok()) failure = apply();
  return failure;
}

Status OwnedParameters::Commit(ThreadPool& pool, absl::FunctionRef<Status()> apply) {
  return Change([&]() -> Status {
    OARLOCK_TRY(apply());
    for (const auto& table : tables) table->EndStep(pool);
    budget.Enforce(tables, pool);
    int64_t copied_bytes = 0;
    for (const RecordSet* set : sets)
      copied_bytes += static_cast<int64_t>(set->changes().copied_bytes());
    memory.NoteStep(CountedBytes(), copied_bytes);
    NoteFullness();
    ++steps;
    return OkStatus();
  });
}

Status OwnedParameters::Rewind() {
  return Change([&]() -> Status {
    for (const auto& table : tables) {
      OARLOCK_TRY(table->Rewind());
    }
    NoteFullness();
    --steps;
    return OkStatus();
  });
}

void OwnedParameters::NoteFullness() {
  is_full = budget.IsFull(tables) || !memory.shortage().empty();
}

int64_t OwnedParameters::CountedBytes() const {
  int64_t bytes = 0;
  for (const RecordSet* set : sets) bytes += set->size() * Budget::BytesOf(set->layout());
  return bytes;
}

}  // namespace oarlock
