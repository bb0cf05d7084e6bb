#include "trainer/table_client.h"

#include <algorithm>

#include "base/activity.h"
#include "base/half.h"

namespace oarlock {
namespace {

// One pserver's part of an array that has `width` values for each of a table's keys.
template <typename Array>
auto PartOf(Array&& all, const TableKeys& table, int owner, size_t width = 1) {
  const size_t first = table.owner_offsets[owner];
  return std::span(all).subspan(first * width, (table.owner_offsets[owner + 1] - first) * width);
}

void FitTo(const StepInput& input, HasRows* has_rows) {
  if (has_rows == nullptr) return;
  has_rows->resize(input.tables.size());
  for (size_t t = 0; t < has_rows->size(); ++t) (*has_rows)[t].resize(input.tables[t].keys.size());
}

std::span<uint8_t> PartOf(HasRows* has_rows, const StepInput& input, size_t table, int owner) {
  if (has_rows == nullptr) return {};
  return PartOf((*has_rows)[table], input.tables[table], owner);
}

}  // namespace

TableClient::TableClient(const ModelPlan* plan, std::unique_ptr<TableTransport> transport,
                         Options options, ThreadPool* pool)
    : plan_(plan),
      options_(options),
      pool_(pool),
      envelopes_(options.pservers),
      transport_(std::move(transport)) {
  for (CallEnvelope& envelope : envelopes_) calls_.push_back(&envelope);
}

template <typename Float>
std::span<Float> TableClient::DensePart(std::span<Float> all, int owner) const {
  if (all.empty()) return all;
  const Range own = plan_->FloatsOf(plan_->DenseOwnedBy(owner, options_.pservers));
  return all.subspan(own.begin, own.size());
}

void TableClient::RoundAsOnTheWire(std::span<float> values) const {
  if (!options_.bf16) return;
  pool_->RunRanges(values.size(), kFloatsPerTask, [&](Range part) {
    Bf16::RoundInPlace(values.subspan(part.begin, part.size()));
  });
}

template <typename Make>
Status TableClient::Start(Make make) {
  for (int owner = 0; owner < options_.pservers; ++owner)
    envelopes_[owner] = {options_.term, options_.rank, make(owner)};
  return transport_->Send(calls_);
}

template <typename Make>
Status TableClient::Exchange(const char* activity, Make make) {
  const Activity named(activity);
  OARLOCK_TRY(Start(make));
  return transport_->Receive();
}

Status TableClient::Send(const Turn& turn, Replica& replica) {
  activity_ = turn.pushed != nullptr ? "push" : "pull";
  const Activity named(activity_);
  for (size_t t = 0; t < tables() && turn.pushed != nullptr; ++t)
    RoundAsOnTheWire(replica.summer->row_gradients(t));
  pulled_rows_ = {};
  if (turn.pulled != nullptr) {
    OARLOCK_ASSIGN(pulled_rows_, replica.runners->RoomForRows(*turn.pulled));
    FitTo(*turn.pulled, turn.has_rows);
  }
  const int64_t round = rounds_++;
  return Start([&](int owner) {
    const Range dense = Range::Part(turn.dense_sums.size(), options_.pservers, owner);
    StepCall call{.round = round,
                  .pulls = turn.pulled != nullptr,
                  .bf16 = options_.bf16,
                  .dense_sums = turn.dense_sums.subspan(dense.begin, dense.size())};
    if (turn.pushed != nullptr) {
      call.pushed_step = turn.pushed->step;
      call.rows = std::ssize(turn.pushed->batch.origins);
    }
    std::span<float> rows = pulled_rows_;
    for (size_t t = 0; t < tables(); ++t) {
      StepCall::Table& part = call.tables.emplace_back(StepCall::Table{width(t)});
      if (turn.pushed != nullptr) {
        part.gradients =
            PartOf(replica.summer->row_gradients(t), turn.pushed->tables[t], owner, width(t));
      }
      if (turn.pulled != nullptr) {
        const TableKeys& table = turn.pulled->tables[t];
        part.weights = PartOf(rows, table, owner, width(t));
        part.has_rows = PartOf(turn.has_rows, *turn.pulled, t, owner);
        rows = rows.subspan(table.keys.size() * width(t));
      }
      if (turn.announced != nullptr) {
        const TableKeys& table = turn.announced->tables[t];
        part.keys = PartOf(table.keys, table, owner);
        part.features = PartOf(table.features, table, owner);
      }
    }
    return call;
  });
}

StatusOr<bool> TableClient::Receive() {
  const Activity named(activity_);
  OARLOCK_TRY(transport_->Receive());
  RoundAsOnTheWire(pulled_rows_);
  return std::ranges::any_of(envelopes_, [](const CallEnvelope& envelope) {
    return std::get<StepCall>(envelope.call).tables_full;
  });
}

StatusOr<TableClient::Pulled> TableClient::Pull(const StepInput& input, int64_t attempt,
                                                RunnerGroup& runners, HasRows* has_rows,
                                                std::span<float> dense_weights,
                                                std::optional<int64_t> granted_step) {
  OARLOCK_TRY(runners.Prepare(input));
  FitTo(input, has_rows);
  OARLOCK_TRY(Exchange("pull", [&](int owner) {
    PullCall pull{attempt, granted_step, options_.bf16, {}, DensePart(dense_weights, owner)};
    for (size_t t = 0; t < tables(); ++t) {
      const TableKeys& table = input.tables[t];
      pull.tables.push_back(
          {width(t), PartOf(table.keys, table, owner), PartOf(table.features, table, owner),
           PartOf(runners.rows(t), table, owner, width(t)), PartOf(has_rows, input, t, owner)});
    }
    return pull;
  }));
  for (size_t t = 0; t < tables(); ++t) RoundAsOnTheWire(runners.rows(t));
  Pulled pulled{INT64_MAX, false};
  for (const CallEnvelope& envelope : envelopes_) {
    const auto& pull = std::get<PullCall>(envelope.call);
    pulled.applied_steps = std::min(pulled.applied_steps, pull.applied_steps);
    pulled.tables_full |= pull.tables_full;
  }
  return pulled;
}

Status TableClient::PullNoKeys(int64_t attempt, std::span<float> dense_weights,
                               int64_t granted_step) {
  return Exchange("pull", [&](int owner) {
    PullCall pull{attempt, granted_step, options_.bf16, {}, DensePart(dense_weights, owner)};
    for (size_t t = 0; t < tables(); ++t) pull.tables.push_back({width(t)});
    return pull;
  });
}

Status TableClient::Push(const StepInput& input, int64_t attempt, GradientSummer& summer,
                         std::span<const float> dense_gradients) {
  for (size_t t = 0; t < tables(); ++t) RoundAsOnTheWire(summer.row_gradients(t));
  return Exchange("push", [&](int owner) {
    PushCall push{attempt,
                  std::ssize(input.batch.origins),
                  options_.bf16,
                  {},
                  DensePart(dense_gradients, owner)};
    for (size_t t = 0; t < tables(); ++t) {
      push.tables.push_back(
          {width(t), PartOf(summer.row_gradients(t), input.tables[t], owner, width(t))});
    }
    return push;
  });
}

Status TableClient::Lookup(const StepInput& input, RunnerGroup& runners, HasRows& has_rows,
                           std::span<float> dense_weights) {
  OARLOCK_TRY(runners.Prepare(input));
  FitTo(input, &has_rows);
  return Exchange("pull", [&](int owner) {
    LookupCall lookup{.dense_weights = DensePart(dense_weights, owner)};
    for (size_t t = 0; t < tables(); ++t) {
      const TableKeys& table = input.tables[t];
      lookup.tables.push_back({width(t), PartOf(table.keys, table, owner),
                               PartOf(runners.rows(t), table, owner, width(t)),
                               PartOf(&has_rows, input, t, owner)});
    }
    return lookup;
  });
}

}  // namespace oarlock
