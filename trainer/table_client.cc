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

void FitTo(const StepInput& input, HasRows& has_rows) {
  has_rows.resize(input.tables.size());
  for (size_t t = 0; t < has_rows.size(); ++t) has_rows[t].resize(input.tables[t].keys.size());
}

}  // namespace

TableClient::TableClient(const ModelPlan* plan, std::unique_ptr<TableTransport> transport,
                         Options options, ThreadPool* pool)
    : plan_(plan),
      transport_(std::move(transport)),
      options_(options),
      pool_(pool),
      envelopes_(options.pservers) {}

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
Status TableClient::Exchange(const char* activity, Make make) {
  const Activity named(activity);
  for (int owner = 0; owner < options_.pservers; ++owner)
    envelopes_[owner] = {options_.term, options_.rank, make(owner)};
  return transport_->Exchange(envelopes_);
}

StatusOr<TableClient::Pulled> TableClient::Pull(const StepInput& input, int64_t step,
                                                RunnerGroup& runners,
                                                std::span<float> dense_weights,
                                                std::optional<int64_t> granted_step) {
  OARLOCK_TRY(runners.Prepare(input));
  OARLOCK_TRY(Exchange("pull", [&](int owner) {
    PullCall pull{step, granted_step, options_.bf16, {}, DensePart(dense_weights, owner)};
    for (size_t t = 0; t < input.tables.size(); ++t) {
      const TableKeys& table = input.tables[t];
      pull.tables.push_back({width(t), PartOf(table.keys, table, owner),
                             PartOf(table.features, table, owner),
                             PartOf(runners.rows(t), table, owner, width(t))});
    }
    return pull;
  }));
  for (size_t t = 0; t < input.tables.size(); ++t) RoundAsOnTheWire(runners.rows(t));
  Pulled pulled{INT64_MAX, false};
  for (const CallEnvelope& envelope : envelopes_) {
    const auto& pull = std::get<PullCall>(envelope.call);
    pulled.applied_steps = std::min(pulled.applied_steps, pull.applied_steps);
    pulled.tables_full |= pull.tables_full;
  }
  return pulled;
}

Status TableClient::PullNoKeys(int64_t step, std::span<float> dense_weights, int64_t granted_step) {
  return Exchange("pull", [&](int owner) {
    PullCall pull{step, granted_step, options_.bf16, {}, DensePart(dense_weights, owner)};
    for (const TablePlacement& table : plan_->placement.tables)
      pull.tables.push_back({table.width});
    return pull;
  });
}

Status TableClient::Push(const StepInput& input, int64_t step, GradientSummer& summer,
                         std::span<const float> dense_gradients) {
  for (size_t t = 0; t < input.tables.size(); ++t) RoundAsOnTheWire(summer.row_gradients(t));
  return Exchange("push", [&](int owner) {
    PushCall push{step,
                  std::ssize(input.batch.origins),
                  options_.bf16,
                  {},
                  DensePart(dense_gradients, owner)};
    for (size_t t = 0; t < input.tables.size(); ++t) {
      push.tables.push_back(
          {width(t), PartOf(summer.row_gradients(t), input.tables[t], owner, width(t))});
    }
    return push;
  });
}

Status TableClient::Lookup(const StepInput& input, RunnerGroup& runners, HasRows& has_rows,
                           std::span<float> dense_weights) {
  OARLOCK_TRY(runners.Prepare(input));
  FitTo(input, has_rows);
  return Exchange("pull", [&](int owner) {
    LookupCall lookup{.dense_weights = DensePart(dense_weights, owner)};
    for (size_t t = 0; t < input.tables.size(); ++t) {
      const TableKeys& table = input.tables[t];
      lookup.tables.push_back({width(t), PartOf(table.keys, table, owner),
                               PartOf(runners.rows(t), table, owner, width(t)),
                               PartOf(has_rows[t], table, owner)});
    }
    return lookup;
  });
}

Status TableClient::Probe(const StepInput& input, HasRows& has_rows) {
  FitTo(input, has_rows);
  return Exchange("pull", [&](int owner) {
    ProbeCall probe;
    for (size_t t = 0; t < input.tables.size(); ++t) {
      const TableKeys& table = input.tables[t];
      probe.tables.push_back({PartOf(table.keys, table, owner), PartOf(has_rows[t], table, owner)});
    }
    return probe;
  });
}

}  // namespace oarlock
