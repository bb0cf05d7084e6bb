#include "init/times.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "data/guesses/names.h"

namespace oarlock {
namespace {

constexpr double kHour = 3600;
constexpr double kDay = 24 * kHour;

// What a column's times are like.
struct Spread {
  explicit Spread(ColumnRole* of) : role(of) {
    for (const std::optional<double>& time : role->times.seconds) {
      if (!time) continue;
      sorted.push_back(*time);
      hours.insert(std::floor((*time - kDay * std::floor(*time / kDay)) / kHour));
    }
    std::ranges::sort(sorted);
    distinct = std::set(sorted.begin(), sorted.end()).size();
  }

  double days() const { return (sorted.back() - sorted.front()) / kDay; }
  double median() const { return sorted[sorted.size() / 2]; }
  bool ends_in_a_tie() const { return sorted[sorted.size() * 6 / 10] == sorted.back(); }
  bool is_mostly_there() const { return 20 * sorted.size() >= 19 * role->times.seconds.size(); }

  ColumnRole* role;
  std::vector<double> sorted;
  std::set<double> hours;
  size_t distinct = 0;
};

// The time of the rows' own events is in nearly every row, and comes after the other times.
const Spread* EventTime(const std::vector<Spread>& spreads) {
  const Spread* latest = nullptr;
  for (const Spread& spread : spreads) {
    if (!spread.is_mostly_there() || spread.role->times.is_of_clocks() ||
        IsNamedAsOtherTime(spread.role->column->name))
      continue;
    if (latest == nullptr || spread.median() > latest->median()) latest = &spread;
  }
  return latest;
}

// Whether the label moves with the time, by more than chance.
bool HasTrend(const ColumnRole& role, const Classes& classes) {
  const auto ones = static_cast<double>(std::ranges::count(classes, std::optional(true)));
  const auto zeros = static_cast<double>(std::ranges::count(classes, std::optional(false)));
  const double noise = std::sqrt((ones + zeros + 1) / (12 * ones * zeros + 1));
  return AucInOrder(role.times.seconds, classes).value_or(0) > 0.5 + std::max(4 * noise, 0.02);
}

// A part counts only where its values come round again, or later rows would have new ones.
void AddCycles(const Spread& spread, std::vector<TimeFeature>& features) {
  const SurveyColumn* column = spread.role->column;
  // Midnight in another zone has two hours, for summer and winter.
  if (spread.hours.size() > 2) features.push_back({column, "hour"});
  if (spread.days() >= 7) features.push_back({column, "weekday"});
  if (spread.days() >= 2 * 365) features.push_back({column, "month"});
}

}  // namespace

TimePlan PlanTimes(std::vector<ColumnRole>& roles, const Classes& classes) {
  TimePlan plan;
  std::vector<Spread> spreads;
  for (ColumnRole& role : roles) {
    if (role.kind == ColumnRole::kTime) spreads.emplace_back(&role);
  }
  const Spread* event = EventTime(spreads);
  for (const Spread& spread : spreads) {
    const size_t before = plan.features.size();
    const SurveyColumn* column = spread.role->column;
    if (spread.role->times.is_of_clocks()) {
      // Within a few hours, they are more likely durations.
      const bool has_hours = spread.hours.size() > 4;
      plan.features.push_back(
          {.column = column, .part = has_hours ? "hour" : "unix", .has_buckets = !has_hours});
      continue;
    }
    if (&spread == event) AddCycles(spread, plan.features);
    // Buckets give a later time what the latest one has learned.
    if (&spread == event ? HasTrend(*spread.role, classes) : event == nullptr) {
      plan.features.push_back({.column = column, .part = "unix", .has_buckets = true});
    } else if (&spread != event) {
      plan.features.push_back(
          {.column = event->role->column, .since = column, .has_buckets = true});
    }
    if (plan.features.size() > before) continue;
    spread.role->kind = ColumnRole::kIgnored;
    spread.role->note = "its times span too few days";
  }
  if (event != nullptr && !event->ends_in_a_tie() &&
      (event->distinct >= 100 || (event->distinct >= 5 && event->days() >= 4)))
    plan.split_by = event->role->column;
  return plan;
}

}  // namespace oarlock
