#include "metrics/group_auc.h"

#include <algorithm>
#include <bit>

namespace oarlock {
namespace {

constexpr int kMostDroppedBits = 65;  // No group is left.

}  // namespace

void GroupAuc::Add(uint64_t group, float prediction, bool positive) {
  Keep({group, std::bit_cast<uint32_t>(prediction) << 1 | (positive ? 1 : 0)});
}

bool GroupAuc::Keeps(uint64_t group) const { return std::countr_zero(group) >= dropped_bits_; }

void GroupAuc::Keep(Row row) {
  if (Keeps(row.first)) rows_.push_back(row);
  while (rows_.size() > most_rows_) DropABit();
}

void GroupAuc::DropABit() {
  ++dropped_bits_;
  std::erase_if(rows_, [&](Row row) { return !Keeps(row.first); });
}

Status GroupAuc::Merge(const pb::GroupAucState& other) {
  if (other.groups_size() != other.scores_size() || other.dropped_bits() > kMostDroppedBits) {
    return Error(StatusCode::kInternal, "malformed metrics");
  }
  while (dropped_bits_ < other.dropped_bits()) DropABit();
  for (int i = 0; i < other.groups_size(); ++i) Keep({other.groups(i), other.scores(i)});
  return OkStatus();
}

pb::GroupAucState GroupAuc::State() const {
  pb::GroupAucState state;
  state.set_dropped_bits(dropped_bits_);
  for (const auto& [group, score] : rows_) {
    state.add_groups(group);
    state.add_scores(score);
  }
  return state;
}

std::optional<double> GroupAuc::Value() const {
  std::vector<Row> rows = rows_;
  std::ranges::sort(rows);
  double weighted = 0;
  double weights = 0;
  for (auto row = rows.begin(); row != rows.end();) {
    double negatives = 0;
    double positives = 0;
    double ordered_pairs = 0;
    for (const uint64_t group = row->first; row != rows.end() && row->first == group;) {
      const double below = negatives;
      // Among equal predictions, the negatives come first.
      const uint32_t tie = row->second >> 1;
      for (; row != rows.end() && row->first == group && row->second >> 1 == tie; ++row) {
        const bool positive = (row->second & 1) != 0;
        ++(positive ? positives : negatives);
        if (positive) ordered_pairs += (below + negatives) / 2;
      }
    }
    if (negatives == 0 || positives == 0) continue;
    weighted += ordered_pairs / negatives / positives * (negatives + positives);
    weights += negatives + positives;
  }
  return weights > 0 ? std::optional(weighted / weights) : std::nullopt;
}

}  // namespace oarlock
