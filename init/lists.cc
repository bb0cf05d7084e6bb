#include "init/lists.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "data/features/key_encoder.h"
#include "data/features/keys.h"
#include "data/formats/numbers.h"

namespace oarlock {
namespace {

// Commas and spaces are also in names, places and dates, so they need more evidence.
bool SplitsIntoLists(const std::vector<SampleCell>& cells, std::string_view split) {
  std::unordered_set<std::string_view> texts;
  std::unordered_set<std::string_view> items;
  std::set<size_t> lengths;
  size_t filled = 0;
  size_t lists = 0;
  size_t all_items = 0;
  for (const SampleCell& cell : cells) {
    if (cell.size() != 1) continue;
    const std::vector<std::string_view> parts = ItemsOf(cell, split);
    texts.insert(cell[0]);
    items.insert(parts.begin(), parts.end());
    lengths.insert(parts.size());
    ++filled;
    lists += parts.size() > 1 ? 1 : 0;
    all_items += parts.size();
  }
  if (100 * lists <= filled) return false;
  if (split == "|" || split == ";") return true;
  if (lengths.size() > 1 && 3 * items.size() < 2 * texts.size()) return true;
  return all_items >= 3 * filled && 2 * texts.size() > filled;
}

// As training reads a list of numbers with no `split`.
std::vector<std::string_view> NumberItems(const SampleCell& cell) {
  if (cell.size() != 1) return {cell.begin(), cell.end()};
  std::string_view text = cell[0];
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')'))) {
    text = Trim(text.substr(1, text.size() - 2));
  }
  std::vector<std::string_view> items;
  const size_t mark = text.find_first_of("|;,");
  SplitAt(text, mark == std::string_view::npos ? " " : text.substr(mark, 1), items);
  if (mark == std::string_view::npos) std::erase(items, "");
  return items;
}

}  // namespace

std::vector<std::string_view> ItemsOf(const SampleCell& cell, std::string_view split) {
  std::vector<std::string_view> items;
  for (const std::string& value : cell) {
    split.empty() ? items.push_back(value) : SplitAt(value, split, items);
  }
  std::ranges::transform(items, items.begin(), CanonicalText);
  std::erase(items, "");
  return items;
}

std::string GuessSplit(const std::vector<SampleCell>& cells) {
  for (const char* split : {"|", ";", ",", " "}) {
    const auto has_it = [&](const SampleCell& cell) {
      return cell.size() == 1 && cell[0].find(split) != std::string::npos;
    };
    if (std::ranges::any_of(cells, has_it) && SplitsIntoLists(cells, split)) return split;
  }
  return "";
}

VectorShape GuessVectorShape(const std::vector<SampleCell>& cells) {
  VectorShape shape;
  bool has_measure = false;
  for (const SampleCell& cell : cells) {
    if (cell.empty()) continue;
    const std::vector<std::string_view> items = NumberItems(cell);
    if (items.size() < 2 || (shape.size != 0 && items.size() != shape.size)) return {};
    shape.size = items.size();
    for (const std::string_view item : items) {
      const auto [kind, value] = ParseNumber(item, Decimal::kPoint);
      if (kind == Number::kBad) return {};
      shape.largest = std::max(shape.largest, std::abs(value));
      has_measure = has_measure || value < 0 || value != std::floor(value);
    }
  }
  return has_measure ? shape : VectorShape();
}

}  // namespace oarlock
