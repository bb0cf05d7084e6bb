#include "data/formats/pair_format.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>

#include "data/formats/columns.h"
#include "data/formats/folder_columns.h"

namespace oarlock {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Sorts a row's values into the layout's cells.
class PairReader final : public CellReader {
 public:
  PairReader(const Layout& layout, std::unique_ptr<PairParser> parser)
      : parser_(std::move(parser)),
        refuses_others_(layout.names_are_all),
        folder_values_(layout.folder_values),
        places_(layout.cells) {
    for (const std::string& key : layout.names) by_key_.emplace(key, by_key_.size());
  }

  std::string Read(std::string_view record, Cells& cells, RowTest /*is_row*/) override {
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
    for (const auto& [cell, value] : folder_values_) {
      if (!places_[cell].empty()) continue;
      places_[cell].push_back({texts_.size(), value.size()});
      texts_ += value;
    }
    cells.Clear();
    for (const std::vector<Place>& places : places_) {
      for (const auto [offset, size] : places) cells.Add({texts_.data() + offset, size});
      cells.EndCell();
    }
    if (!reason.empty() || other.empty()) return reason;
    return Cat("the field ", Quote(other),
               " is not in data.columns, which by default has those of ",
               "the first rows; list the fields to use in data.sparse");
  }

 private:
  struct Place {
    size_t offset;
    size_t size;
  };

  // Negative for a column that is not wanted.
  int CellOf(std::string_view name) {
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

  std::unique_ptr<PairParser> parser_;
  bool refuses_others_;
  std::map<int, std::string> folder_values_;
  absl::flat_hash_map<std::string, int> by_key_;
  absl::flat_hash_map<std::string, int> by_spelling_;
  std::string texts_;
  std::vector<std::vector<Place>> places_;  // In `texts_`, by cell.
};

bool IsFinite(std::string_view text) {
  return ParseNumber(text, Decimal::kPoint).kind == Number::kFinite;
}

// It has no pairs if any word is something else.
PairLine ShapeOf(std::string_view line) {
  line = line.substr(0, line.find(" #"));
  std::string_view word = TakeWord(line);
  PairLine shape{.has_label = IsFinite(word)};
  if (shape.has_label) word = TakeWord(line);
  for (; !word.empty(); word = TakeWord(line)) {
    const std::string_view name = word.substr(0, word.find(':'));
    if (name == word || name.empty() || name.find_first_of(",;|\"") != kNone) return {};
    if (word.substr(name.size()).starts_with("::")) return {};  // That is a delimiter.
    const size_t parts = std::ranges::count(word, ':') + 1;
    const bool is_indexed = (shape.has_label || std::ranges::all_of(name, absl::ascii_isdigit)) &&
                            parts <= 3 && IsFinite(word.substr(word.rfind(':') + 1));
    const bool is_like_the_rest = shape.pairs++ == 0 || parts == shape.parts;
    shape.parts = is_indexed && is_like_the_rest ? parts : 0;
  }
  return shape;
}

}  // namespace

StatusOr<Layout> PairFormat::FindLayout(FileStart& file, const pb::DataConfig& data,
                                        Labels labels) const {
  OARLOCK_ASSIGN(Layout layout, LayoutOfWanted(data, labels));
  for (FolderColumn& folder : FolderColumnsOf(file.path)) {
    const auto found = std::ranges::find(layout.names, NameKey(folder.name));
    // To a model of the first version, a value that a row leaves out is empty.
    if (found != layout.names.end() && data.key_version() > 1)
      layout.folder_values[static_cast<int>(found - layout.names.begin())] =
          std::move(folder.value);
  }
  return FindRecords(file, std::move(layout));
}

StatusOr<Schema> PairFormat::FindSchema(FileStart& file) const {
  OARLOCK_ASSIGN(Layout layout, FindRecords(file, {}));
  return Schema{std::move(layout)};
}

StatusOr<Layout> PairFormat::FindRecords(FileStart& file, Layout layout) const {
  OARLOCK_ASSIGN(const Head head, Head::Peek(file.input, file.path));
  layout.dialect = {.delimiter = ' ', .quoting = false, .skips_comments = true};
  layout.offset = static_cast<int64_t>(head.start);
  return layout;
}

std::unique_ptr<CellReader> PairFormat::NewCellReader(const Layout& layout) const {
  return std::make_unique<PairReader>(layout, NewPairParser());
}

bool MostArePairs(std::span<const std::string_view> lines,
                  absl::FunctionRef<bool(const PairLine&)> test) {
  size_t voters = 0;
  size_t votes = 0;
  for (const std::string_view line : lines) {
    const bool is_bare_label = IsFinite(line);
    if (is_bare_label || Trim(line).starts_with('#')) continue;
    // A table's header shows that it is one, whatever its cells look like.
    if (++voters == 1 && line.find(':') == kNone) return false;
    const PairLine shape = ShapeOf(line);
    if (shape.pairs > 0 && test(shape)) ++votes;
  }
  return 2 * votes > voters;
}

}  // namespace oarlock
