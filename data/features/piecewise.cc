#include "data/features/piecewise.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace oarlock {
namespace {

struct Run {
  double number;
  double count;
};

// How many numbers fill a stretch, if no run counts for more than one stretch.
double StretchSize(const std::vector<Run>& runs, double total, int stretches) {
  constexpr int kRounds = 30;
  double size = total;
  for (int round = 0; round < kRounds; ++round) {
    double counted = 0;
    for (const Run& run : runs) counted += std::min(run.count, size);
    size = counted / stretches;
  }
  return size;
}

}  // namespace

std::vector<double> FitBoundaries(std::span<const double> sorted, int stretches) {
  std::vector<Run> runs;
  for (const double number : sorted) {
    if (runs.empty() || runs.back().number != number) runs.push_back({number + 0.0, 0});
    ++runs.back().count;
  }
  if (runs.empty()) return {0};
  const double size = std::ssize(runs) <= stretches
                          ? 0
                          : StretchSize(runs, static_cast<double>(sorted.size()), stretches);
  std::vector<double> boundaries;
  double filled = size;
  for (const Run& run : runs) {
    if (filled >= size || run.count >= size || &run == &runs.back()) {
      boundaries.push_back(run.number);
      filled = 0;
    }
    filled += run.count;
  }
  return boundaries;
}

std::vector<double> BoundariesAround(double number, int stretches) {
  const int each_side = std::clamp(stretches / 2, 1, 8);
  std::set<double> boundaries = {number};
  double distance = (std::isnormal(number) ? std::abs(number) : 1) / (each_side > 4 ? 10 : 1);
  for (int i = 0; i < each_side; ++i, distance *= 10)
    boundaries.insert({number - distance, number + distance});
  std::erase_if(boundaries, [](double boundary) { return std::isinf(boundary); });
  return {boundaries.begin(), boundaries.end()};
}

void AppendPiecewise(std::span<const double> boundaries, double x, std::vector<float>& inputs) {
  const int ramps = std::max(static_cast<int>(boundaries.size()) - 1, 0);
  inputs.resize(inputs.size() + ramps + 1);
  const std::span out = std::span(inputs).last(ramps + 1);
  if (std::isnan(x)) {
    out[ramps] = 1;
    return;
  }
  const auto stretch =
      static_cast<int>(std::ranges::upper_bound(boundaries, x) - boundaries.begin()) - 1;
  const float step = 1 / static_cast<float>(std::max(ramps, 1));
  for (int i = 0; i < ramps; ++i)
    out[i] = (static_cast<float>(i) + 0.5F) * step - (i < stretch ? 0.0F : 1.0F);
  if (stretch < 0 || stretch >= ramps) return;
  // The difference of two doubles may not fit one.
  const long double low = boundaries[stretch];
  out[stretch] += static_cast<float>((x - low) / (boundaries[stretch + 1] - low));
}

}  // namespace oarlock
