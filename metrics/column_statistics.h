// What the sampled values of one column say. All arguments are by row.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace oarlock {

using Classes = std::vector<std::optional<bool>>;      // None where the label is bad.
using Numbers = std::vector<std::optional<double>>;    // None where it is missing.
using KeysByRow = std::vector<std::vector<uint64_t>>;  // At least one in each row.

// A column that reaches this alone gives the label away.
inline constexpr double kAucOfALeak = 0.99;

// The AUC that the column reaches alone. None if a class has too few rows to tell.
std::optional<double> AucAlone(const KeysByRow& keys, const Classes& classes);
std::optional<double> AucAlone(const Numbers& numbers, const Classes& classes);
// The same by the numbers' order alone, rising or falling.
std::optional<double> AucInOrder(const Numbers& numbers, const Classes& classes);

// Whether neighbouring numbers differ in their share of positives by more than chance, as
// identifiers do and quantities do not.
bool IsRough(const Numbers& numbers, const Classes& classes);

// The distinct keys of `all_rows` rows, from a sample of them: the first rows of `keys`, with
// their `runs`.
int64_t EstimateDistinct(const KeysByRow& keys, std::span<const int64_t> runs, int64_t all_rows);

}  // namespace oarlock
