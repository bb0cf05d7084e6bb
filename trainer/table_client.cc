#include "trainer/table_client.h"

#include <cmath>

#include "base/activity.h"
#include "base/half.h"

namespace oarlock {

TableClient::TableClient(const ModelPlan& plan, std::unique_ptr<TableTransport> transport,
                         Term term, int rank, int pservers, bool bf16, ThreadPool* pool)
    : transport_(std::move(transport)), bf16_(bf16), pool_(pool) {
  TableCall call{.term = term, .sender = rank};
  for (const TablePlacement& table : plan.placement.tables) call.tables.push_back({table.width});
  calls_.assign(pservers, call);
}

void TableClient::CarryDense(const ModelPlan& plan, float* weights, float* gradients) {
  static constexpr uint64_t kKey = 0;
  static constexpr uint32_t kFeature = 0;
  dense_weights_ = weights;
  dense_gradients_ = gradients;
  const int pservers = static_cast<int>(calls_.size());
  for (int owner = 0; owner < pservers; ++owner) {
    const Range share = dense_shares_.emplace_back(plan.FloatsOf(plan.DenseShare(owner, pservers)));
    const size_t rows = share.size() > 0 ? 1 : 0;
    calls_[owner].tables.push_back(
        {std::max(static_cast<int>(share.size()), 1), {&kKey, rows}, {&kFeature, rows}});
  }
}

Status TableClient::Exchange(TableCall::Kind kind, const StepInput& input, Replica& replica,
                             int64_t step, std::optional<int64_t> granted_step) {
  const bool is_push = kind == TableCall::Kind::kPush;
  const bool is_pull = kind == TableCall::Kind::kPull;
  const Activity activity(is_push ? "push" : "pull");
  for (size_t owner = 0; owner < calls_.size(); ++owner) {
    TableCall& call = calls_[owner];
    call.kind = kind;
    call.step = step;
    call.granted_step = granted_step;
    call.rows = static_cast<int64_t>(input.batch.rows());
    for (size_t t = 0; t < input.tables.size(); ++t) {
      const TableKeys& table = input.tables[t];
      const size_t first = table.owner_offsets[owner];
      const size_t count = table.owner_offsets[owner + 1] - first;
      const std::span values = is_push ? replica.row_gradients(t) : replica.rows(t);
      TableSlice& slice = call.tables[t];
      slice.keys = std::span(table.keys).subspan(first, count);
      slice.features = std::span(table.features).subspan(first, count);
      slice.values = values.subspan(first * slice.width, count * slice.width);
      slice.bf16 = bf16_ && (is_push || is_pull);
    }
    if (dense_shares_.empty()) continue;
    const Range share = dense_shares_[owner];
    call.tables.back().values = {(is_push ? dense_gradients_ : dense_weights_) + share.begin,
                                 share.size()};
  }
  // A pserver in this process must give the model that one behind a wire does.
  const auto round = [&] {
    for (const TableCall& call : calls_) {
      for (const TableSlice& slice : call.tables) {
        if (!slice.bf16) continue;
        pool_->RunRanges(slice.values.size(), kFloatsPerTask, [&](Range part) {
          Bf16::RoundInPlace(slice.values.subspan(part.begin, part.size()));
        });
      }
    }
  };
  if (is_push) round();
  OARLOCK_TRY(transport_->Exchange(calls_));
  if (!is_pull) return OkStatus();
  round();
  tables_full_ = std::ranges::any_of(calls_, &TableCall::tables_full);
  return OkStatus();
}

StatusOr<HasRows> TableClient::FindRows(const StepInput& input) {
  std::vector<TableCall> calls = calls_;
  std::vector<std::vector<float>> values;  // For each slice of each call.
  for (size_t owner = 0; owner < calls.size(); ++owner) {
    calls[owner].kind = TableCall::Kind::kProbe;
    calls[owner].granted_step.reset();
    calls[owner].result.reset();
    for (size_t t = 0; t < calls[owner].tables.size(); ++t) {
      TableSlice& slice = calls[owner].tables[t];
      if (t < input.tables.size()) {
        const TableKeys& table = input.tables[t];
        const size_t first = table.owner_offsets[owner];
        const size_t count = table.owner_offsets[owner + 1] - first;
        slice = {slice.width, std::span(table.keys).subspan(first, count),
                 std::span(table.features).subspan(first, count)};
      }
      slice.values = values.emplace_back(slice.keys.size() * slice.width);
    }
  }
  OARLOCK_TRY(transport_->Exchange(calls));
  HasRows has_rows(input.tables.size());
  for (const TableCall& call : calls) {
    for (size_t t = 0; t < has_rows.size(); ++t) {
      const TableSlice& slice = call.tables[t];
      for (size_t i = 0; i < slice.keys.size(); ++i)
        has_rows[t].push_back(std::isnan(slice.values[i * slice.width]) ? 0 : 1);
    }
  }
  return has_rows;
}

StepInput TableClient::NoKeys() const {
  StepInput input;
  input.tables.assign(calls_[0].tables.size() - (dense_shares_.empty() ? 0 : 1),
                      {.owner_offsets = std::vector<size_t>(calls_.size() + 1)});
  return input;
}

int64_t TableClient::applied_steps() const {
  return std::ranges::min_element(calls_, {}, &TableCall::applied_steps)->applied_steps;
}

}  // namespace oarlock
