#include "table/row_init.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "base/hash.h"

namespace oarlock {
namespace {

// The upper `half` of twice as many quantiles of N(0, 1).
std::vector<double> UpperQuantiles(size_t half) {
  std::vector<double> quantiles(half);
  double x = 0;
  for (size_t i = 0; i < half; ++i) {
    // Newton's method on erf, from the last quantile.
    const double mass = (static_cast<double>(i) + 0.5) / static_cast<double>(half);
    for (int round = 0; round < 8; ++round) {
      x -= (std::erf(x) - mass) / (2 * std::numbers::inv_sqrtpi * std::exp(-x * x));
    }
    quantiles[i] = x * std::numbers::sqrt2;
  }
  return quantiles;
}

}  // namespace

RowInit::RowInit(uint64_t seed, std::string_view table, float stddev) : seed_(Hash64(table, seed)) {
  if (stddev == 0) return;
  const size_t half = quantiles_.size() / 2;
  static const auto* const standard = new std::vector(UpperQuantiles(half));
  for (size_t i = 0; i < half; ++i) {
    quantiles_[half + i] = static_cast<float>((*standard)[i] * stddev);
    quantiles_[half - 1 - i] = -quantiles_[half + i];
  }
}

}  // namespace oarlock
