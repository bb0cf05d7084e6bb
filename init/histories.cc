#include "init/histories.h"

#include <algorithm>
#include <string>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include "data/guesses/lists.h"
#include "data/guesses/names.h"

namespace oarlock {
namespace {

using Texts = absl::flat_hash_set<std::string>;

bool IsList(const ColumnRole& role) { return role.column->is_list || !role.split.empty(); }

Texts ValuesOf(const ColumnRole& role) {
  Texts values;
  for (const SampleCell& cell : role.column->cells) {
    for (std::string& item : ItemsOf(cell, role.split)) values.insert(std::move(item));
  }
  values.erase(role.padding);
  return values;
}

// The share of the values of the two that both have.
double Overlap(const Texts& a, const Texts& b) {
  const auto both =
      static_cast<double>(std::ranges::count_if(a, [&](const auto& x) { return b.contains(x); }));
  return both / (static_cast<double>(a.size() + b.size()) - both);
}

}  // namespace

void ShareHistories(std::vector<ColumnRole>& roles) {
  constexpr size_t kLeastValues = 20;
  constexpr double kLeastOverlap = 0.1;
  const auto is_list = [](const ColumnRole& role) {
    return role.kind == ColumnRole::kSparse && !role.weighted && IsList(role);
  };
  if (std::ranges::none_of(roles, is_list)) return;
  std::vector<std::pair<const std::string*, Texts>> categories;
  for (const ColumnRole& role : roles) {
    if (role.kind == ColumnRole::kSparse && !IsList(role) && !role.as_text)
      categories.emplace_back(&role.column->name, ValuesOf(role));
  }
  for (ColumnRole& list : roles) {
    const Texts values = is_list(list) ? ValuesOf(list) : Texts();
    if (values.size() < kLeastValues) continue;
    // Any two columns of small numbers overlap, so only their names can tie them.
    const bool are_numbers = std::ranges::all_of(values, [](const std::string& value) {
      return std::ranges::all_of(value, absl::ascii_isdigit);
    });
    const std::string& name = list.column->name;
    std::pair<bool, double> best = {false, 0};
    for (const auto& [other, its_values] : categories) {
      const bool is_user = IsNamedAsUser(*other);
      const std::pair fit(!is_user && ShareAWord(name, *other), Overlap(values, its_values));
      if (fit.second < kLeastOverlap || fit <= best ||
          (are_numbers &&
           (is_user || !(fit.first || (IsNamedAsHistory(name) && IsNamedAsIdentifier(*other))))))
        continue;
      best = fit;
      list.share = *other;
    }
  }
}

}  // namespace oarlock
