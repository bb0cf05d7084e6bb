#include "metrics/group_auc.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

namespace oarlock {
namespace {

constexpr int kMostDroppedBits = 65;  // No group is left.

}  // namespace

void GroupAuc::Add(uint64_t group, float prediction, bool positive, float weight) {
  Keep({group, prediction, positive, weight});
}

bool GroupAuc::Keeps(uint64_t group) const { return std::countr_zero(group) >= dropped_bits_; }

void GroupAuc::Keep(Row row) {
  if (Keeps(row.group)) rows_.push_back(row);
  while (rows_.size() > most_rows_) DropABit();
}

void GroupAuc::DropABit() {
  ++dropped_bits_;
  std::erase_if(rows_, [&](Row row) { return !Keeps(row.group); });
}

Status GroupAuc::Merge(const pb::GroupAucState& other) {
  const int count = other.groups_size();
  const bool is_weighted = !other.weights().empty();
  const auto malformed = [] { return Error(StatusCode::kInternal, "malformed metrics"); };
  if (other.scores_size() != count || (is_weighted && other.weights_size() != count) ||
      other.dropped_bits() > kMostDroppedBits)
    return malformed();
  std::vector<bool> is_negative(count);
  for (const uint32_t row : other.rows_below_zero()) {
    if (row >= is_negative.size()) return malformed();
    is_negative[row] = true;
  }
  while (dropped_bits_ < other.dropped_bits()) DropABit();
  for (int i = 0; i < count; ++i) {
    const auto size = std::bit_cast<float>(other.scores(i) >> 1);
    Keep({other.groups(i), is_negative[i] ? -size : size, (other.scores(i) & 1) != 0,
          is_weighted ? other.weights(i) : 1});
  }
  return OkStatus();
}

pb::GroupAucState GroupAuc::State() const {
  pb::GroupAucState state;
  state.set_dropped_bits(dropped_bits_);
  const bool is_weighted = std::ranges::any_of(rows_, [](Row row) { return row.weight != 1; });
  for (const auto& [group, prediction, positive, weight] : rows_) {
    if (is_weighted) state.add_weights(weight);
    if (prediction < 0) state.add_rows_below_zero(state.groups_size());
    state.add_groups(group);
    state.add_scores(std::bit_cast<uint32_t>(prediction) << 1 | (positive ? 1 : 0));
  }
  return state;
}

std::optional<double> GroupAuc::Value() const {
  if (std::ranges::any_of(rows_, [](Row row) { return std::isnan(row.prediction); })) return {};
  std::vector<Row> rows = rows_;
  std::ranges::sort(rows, {}, [](Row row) {
    return std::tuple(row.group, row.prediction, row.positive, row.weight);
  });
  double weighted = 0;
  double weights = 0;
  for (auto row = rows.begin(); row != rows.end();) {
    double negatives = 0;
    double positives = 0;
    double ordered_pairs = 0;
    for (const uint64_t group = row->group; row != rows.end() && row->group == group;) {
      const double below = negatives;
      // Among equal predictions, the negatives come first.
      const float tie = row->prediction;
      for (; row != rows.end() && row->group == group && row->prediction == tie; ++row) {
        (row->positive ? positives : negatives) += row->weight;
        if (row->positive) ordered_pairs += row->weight * (below + negatives) / 2;
      }
    }
    if (negatives == 0 || positives == 0) continue;
    weighted += ordered_pairs / negatives / positives * (negatives + positives);
    weights += negatives + positives;
  }
  return weights > 0 ? std::optional(weighted / weights) : std::nullopt;
}

}  // namespace oarlock
