#include "data/formats/csv/guess_names.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

namespace oarlock {
namespace {

using Row = std::vector<std::string>;
using Rows = std::vector<FirstRow>;

constexpr size_t kMostTitles = 20;

Rows SampledRows(const Head& head, Dialect dialect) {
  return FirstRows(head, dialect, /*most_rows=*/200, /*most_cells=*/500'000);
}

bool IsNumber(const std::string& cell) {
  const Number::Kind kind = ParseNumber(cell, Decimal::kUnknown).kind;
  return kind == Number::kFinite || kind == Number::kAmbiguous;
}

bool IsWord(const std::string& cell) {
  return ParseNumber(cell, Decimal::kUnknown).kind == Number::kBad;
}

size_t Filled(const Row& row) { return row.size() - std::ranges::count(row, ""); }

// The number of cells that most rows have; the larger on a tie.
size_t UsualWidth(const Rows& rows) {
  std::map<size_t, int, std::greater<>> counts;
  for (const FirstRow& row : rows) counts[row.cells.size()] += row.cells.empty() ? 0 : 1;
  const auto most = std::ranges::max_element(counts, {}, [](auto entry) { return entry.second; });
  return most == counts.end() ? 0 : most->first;
}

// Mainly the share of rows that are equally wide. Lists and decimal commas can make that high for
// a wrong delimiter too, but it then misses the header, or leaves tabs and no number in the cells.
double Fitness(const Rows& rows) {
  const size_t width = UsualWidth(rows);
  if (width < 2) return 0;
  const auto has_tab = [](const std::string& cell) { return cell.find('\t') != std::string::npos; };
  double sum = 0;
  for (const FirstRow& row : rows) {
    if (row.cells.size() != width) continue;
    sum += 1 + (std::ranges::any_of(row.cells, IsNumber) ? 0.1 : 0) -
           (std::ranges::any_of(row.cells, has_tab) ? 0.3 : 0);
  }
  return sum / static_cast<double>(rows.size()) + (rows[0].cells.size() == width ? 0.15 : 0);
}

Dialect GuessDialect(const Head& head) {
  constexpr double kClearLead = 0.004;
  Dialect best;
  double best_fitness = 0;
  const auto consider = [&](Dialect dialect) {
    const double fitness = Fitness(SampledRows(head, dialect));
    if (fitness < best_fitness + kClearLead) return;
    best = dialect;
    best_fitness = fitness;
  };
  // Of those that fit equally well, the first counts.
  for (const std::string_view delimiter : {"\x01", "\t", ";", ",", "|", "::"})
    consider({.delimiter = Delimiter(delimiter)});
  if (best_fitness == 0) {
    // Prose has spaces too, so they must fit nearly every row.
    best_fitness = 1;
    consider({.delimiter = ' '});
  }
  // One cut line is no reason to give quoting up.
  best_fitness += 0.02;
  consider({.delimiter = best.delimiter, .quoting = false});
  return best;
}

// Above 0 if `cell` looks like the name of a column of `values`, and below if like one of them.
int NameVote(const std::string& cell, const Row& values) {
  const auto numbers = std::ranges::count_if(values, IsNumber);
  const auto words = std::ranges::count_if(values, IsWord);
  if (numbers > 4 * words) return IsWord(cell) ? 1 : 0;
  if (!IsWord(cell)) return 0;
  if (std::ranges::count(values, cell) > 0) return -1;
  return 4 * std::set(values.begin(), values.end()).size() <= values.size() ? 1 : 0;
}

// Numbers can be names where they count up, as years and the default names of data frames do.
bool CountsUp(const Row& numbers) {
  const auto value = [](const std::string& cell) {
    return ParseNumber(cell, Decimal::kUnknown).value;
  };
  const auto breaks = [](double a, double b) { return b != a + 1; };
  return numbers.size() > 1 && std::ranges::adjacent_find(numbers, breaks, value) == numbers.end();
}

bool IsHeader(const Row& row, std::span<const FirstRow> below, size_t width) {
  int votes = 0;
  for (size_t column = 0; column < std::min(row.size(), width); ++column) {
    Row values;
    for (const FirstRow& other : below) {
      if (other.cells.size() == width && other.cells != row) values.push_back(other.cells[column]);
    }
    votes += NameVote(row[column], values);
  }
  Row numbers;
  std::ranges::copy_if(row, std::back_inserter(numbers), IsNumber);
  if (numbers.empty()) return votes >= 0;
  if (!CountsUp(numbers)) return votes >= std::ssize(numbers);
  return votes > 0 || (numbers.size() == Filled(row) && numbers.size() > 3 && numbers[0] == "0");
}

// Titles may stand above it, also padded with delimiters, but they fill few cells.
std::optional<size_t> FindHeader(const Rows& rows, size_t width) {
  size_t most_filled = 0;
  for (const FirstRow& row : rows) {
    if (row.cells.size() == width) most_filled = std::max(most_filled, Filled(row.cells));
  }
  for (size_t i = 0; i < std::min(rows.size(), kMostTitles); ++i) {
    const Row& row = rows[i].cells;
    if (row.size() < most_filled || 2 * Filled(row) <= most_filled || Filled(row) > width) continue;
    if (IsHeader(row, std::span(rows).subspan(i + 1), width)) return i;
    if (row.size() == width) break;
  }
  return std::nullopt;
}

}  // namespace

TableHints GuessNames(const Head& head) {
  const Dialect dialect = GuessDialect(head);
  TableHints hints{.delimiters = {dialect.delimiter}, .quoting = dialect.quoting};
  Rows rows = SampledRows(head, dialect);
  const size_t width = UsualWidth(rows);
  if (width == 0) return hints;
  Row& first = rows[0].cells;
  if (width > 2 && HasRowNames(first.size(), std::span(rows).subspan(1)))
    first.insert(first.begin(), "");
  if (const std::optional<size_t> header = FindHeader(rows, width)) {
    hints.wanted = rows[*header].cells;
    std::erase(hints.wanted, "");
  } else {
    for (size_t i = 1; i <= width; ++i) hints.columns.push_back(Cat("c", i));
    hints.wanted = hints.columns;
  }
  return hints;
}

}  // namespace oarlock
