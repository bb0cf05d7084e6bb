#include "data/guesses/lists.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_set>

#include "data/features/key_encoder.h"
#include "data/formats/cells.h"
#include "data/formats/numbers.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Commas and spaces are also in names, places and dates, so they need more evidence.
bool SplitsIntoLists(const std::vector<SampleCell>& cells, std::string_view split) {
  std::unordered_set<std::string_view> texts;
  std::unordered_set<std::string> items;
  std::set<size_t> lengths;
  size_t filled = 0;
  size_t lists = 0;
  size_t all_items = 0;
  for (const SampleCell& cell : cells) {
    if (cell.size() != 1) continue;
    const std::vector<std::string> parts = ItemsOf(cell, split);
    texts.insert(cell[0]);
    items.insert(parts.begin(), parts.end());
    lengths.insert(parts.size());
    ++filled;
    lists += parts.size() > 1 ? 1 : 0;
    all_items += parts.size();
  }
  if (100 * lists <= filled) return false;
  if (split != "," && split != " ") return true;
  if (lengths.size() > 1 && 3 * items.size() < 2 * texts.size()) return true;
  return all_items >= 3 * filled && 2 * texts.size() > filled;
}

// As training reads a list of numbers with no `split`.
std::vector<std::string_view> NumberItems(const SampleCell& cell) {
  if (cell.size() != 1) return {cell.begin(), cell.end()};
  const std::string_view text = Unbracketed(cell[0]);
  std::vector<std::string_view> items;
  const size_t mark = text.find_first_of("|;,");
  const bool has_mark = mark != std::string_view::npos;
  SplitAt(text, has_mark ? text.substr(mark, 1) : " ", items, /*keeps_empty=*/has_mark);
  return items;
}

}  // namespace

std::vector<std::string> ItemsOf(const SampleCell& cell, std::string_view split) {
  std::vector<std::string_view> values(cell.begin(), cell.end());
  PrintedList printed;
  if (!split.empty() && cell.size() == 1 &&
      printed.Parse(cell[0], split == " ") != PrintedList::Result::kNoList) {
    values.assign(printed.items().begin(), printed.items().end());
  }
  std::vector<std::string_view> parts;
  for (const std::string_view value : values)
    split.empty() ? parts.push_back(value) : SplitAt(value, split, parts);
  std::vector<std::string> items;
  std::string scratch;
  for (const std::string_view part : parts) {
    const std::string_view item = Respell(Trim(part), DateOrder::kUnknown, scratch);
    if (!item.empty()) items.emplace_back(item);
  }
  return items;
}

// One value in brackets in every cell, such as a GUID, is no list.
bool ArePrintedLists(const std::vector<SampleCell>& cells) {
  PrintedList printed;
  size_t filled = 0;
  size_t lists = 0;
  bool has_other_length = false;
  for (const SampleCell& cell : cells) {
    if (cell.empty()) continue;
    if (cell.size() > 1 || printed.Parse(cell[0]) == PrintedList::Result::kNoList) {
      filled += ParseNumber(cell[0], Decimal::kUnknown).kind == Number::kMissing ? 0 : 1;
      continue;
    }
    ++filled;
    ++lists;
    has_other_length |= printed.items().size() != 1 || printed.items()[0].find(kMapMark) != kNone;
  }
  return has_other_length && 10 * lists >= 9 * filled;
}

bool AreWeightMaps(const std::vector<SampleCell>& cells, std::string_view split) {
  bool has_entry = false;
  for (const SampleCell& cell : cells) {
    for (const std::string& item : ItemsOf(cell, split)) {
      const size_t mark = item.rfind(kMapMark);
      if (mark == kNone ||
          ParseNumber(item.substr(mark + 1), Decimal::kUnknown).kind == Number::kBad)
        return false;
      has_entry = true;
    }
  }
  return has_entry;
}

// Padding comes in runs at the ends of many lists, and hardly anywhere else.
std::string GuessPadding(const std::vector<SampleCell>& cells, std::string_view split) {
  constexpr size_t kLeastDistinct = 5;  // A list of flags has runs of zeros too.
  std::vector<std::vector<std::string>> lists;
  std::map<std::string, size_t> runs;
  for (const SampleCell& cell : cells) {
    std::vector<std::string> items = ItemsOf(cell, split);
    if (items.empty()) continue;
    if (items.size() > 1 && items[0] == items[1]) ++runs[items[0]];
    if (items.size() > 1 && items.back() == items.rbegin()[1]) ++runs[items.back()];
    lists.push_back(std::move(items));
  }
  const auto most = std::ranges::max_element(runs, {}, [](const auto& run) { return run.second; });
  if (most == runs.end() || 10 * most->second < lists.size()) return "";
  const std::string& padding = most->first;
  const auto is_padding = [&](const std::string& item) { return item == padding; };
  std::unordered_set<std::string_view> distinct;
  size_t with_it_inside = 0;
  size_t of_other_length = 0;
  for (const std::vector<std::string>& items : lists) {
    const auto begin = std::ranges::find_if_not(items, is_padding);
    const auto end =
        std::find_if_not(items.rbegin(), std::reverse_iterator(begin), is_padding).base();
    with_it_inside += std::any_of(begin, end, is_padding) ? 1 : 0;
    of_other_length += items.size() != lists[0].size() ? 1 : 0;
    if (distinct.size() < kLeastDistinct) distinct.insert(begin, end);
  }
  // Lists may be padded batch by batch, but then the value must be a usual one.
  const bool is_usual = IsOneOf(padding, {"0", "-1", "pad", "<pad>", "[pad]", "_pad_"});
  const bool is_padding_indeed = distinct.size() >= kLeastDistinct &&
                                 100 * with_it_inside <= lists.size() &&
                                 (is_usual || of_other_length == 0);
  return is_padding_indeed ? padding : "";
}

std::string GuessSplit(const std::vector<SampleCell>& cells) {
  if (ArePrintedLists(cells)) {
    // The split also cuts the values of a printed list, so it must be in none of them.
    const auto has_comma = [](const SampleCell& cell) {
      const std::vector<std::string> items = ItemsOf(cell, kListSplit);
      return std::ranges::any_of(items,
                                 [](const std::string& item) { return item.find(',') != kNone; });
    };
    return std::ranges::any_of(cells, has_comma) ? kListSplit : ",";
  }
  for (const char* split : {kHiveSplit, "|", "^", ";", ",", " "}) {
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
      has_measure = has_measure || value < -1 || value != std::floor(value);
    }
  }
  return has_measure ? shape : VectorShape();
}

}  // namespace oarlock
