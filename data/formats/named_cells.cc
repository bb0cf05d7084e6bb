#include "data/formats/named_cells.h"

#include "data/formats/unicode.h"

namespace oarlock {

NamedCells::NamedCells(const Layout& layout)
    : parser_(PairParser::Create(layout.syntax)),
      refuses_others_(layout.names_are_all),
      places_(layout.cells) {
  for (const std::string& key : layout.names) by_key_.emplace(key, by_key_.size());
}

int NamedCells::CellOf(std::string_view name) {
  constexpr size_t kMostSpellings = 4096;
  constexpr size_t kLongestSpelling = 256;
  if (const auto known = by_spelling_.find(AbslView(name)); known != by_spelling_.end()) {
    return known->second;
  }
  const auto found = by_key_.find(NameKey(name));
  const int cell = found != by_key_.end() ? found->second : -1;
  if (by_spelling_.size() < by_key_.size() + kMostSpellings && name.size() < kLongestSpelling) {
    by_spelling_.emplace(name, cell);
  }
  return cell;
}

std::string NamedCells::Gather(std::string_view record, Cells& cells) {
  texts_.clear();
  for (std::vector<Place>& places : places_) places.clear();
  std::string other;
  std::string reason = parser_->Parse(record, [&](std::string_view name, std::string_view value) {
    if (const int cell = CellOf(name); cell >= 0) {
      places_[cell].push_back({texts_.size(), value.size()});
      texts_ += value;
    } else if (refuses_others_) {
      other = name;
    }
  });
  if (!reason.empty()) return reason;
  if (!other.empty()) {
    return Cat("the field ", Quote(other),
               " is not in data.columns, which by default has those of ",
               "the first rows; list the fields to use in data.sparse");
  }
  cells.Clear();
  for (const std::vector<Place>& places : places_) {
    for (const auto [offset, size] : places) cells.Add({texts_.data() + offset, size});
    cells.EndCell();
  }
  return {};
}

}  // namespace oarlock
