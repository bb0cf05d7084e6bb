// What the formats share whose rows name their own columns.
#pragma once

#include <algorithm>

#include "data/formats/format.h"

namespace oarlock {

// Such a format adds a PairParser, and the way to recognize it.
class PairFormat : public DataFormat {
 public:
  using DataFormat::DataFormat;

  StatusOr<Layout> FindLayout(FileStart& file, const pb::DataConfig& data,
                              Labels labels) const override;
  StatusOr<Schema> FindSchema(FileStart& file) const final;
  std::unique_ptr<CellReader> NewCellReader(const Layout& layout) const final;

 protected:
  // Adds to `layout` where the records start, and how they are cut.
  virtual StatusOr<Layout> FindRecords(FileStart& file, Layout layout) const;
};

// Takes the next word of a line of pairs. Empty at the end.
inline std::string_view TakeWord(std::string_view& text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  const auto* const begin = std::find_if_not(text.begin(), text.end(), is_space);
  const auto* const end = std::find_if(begin, text.end(), is_space);
  text = {end, text.end()};
  return {begin, end};
}

// The shape of a line that consists of pairs, perhaps after a label.
struct PairLine {
  bool has_label = false;
  size_t pairs = 0;
  size_t parts = 0;  // 2 if all pairs are INDEX:NUMBER, 3 if all are FIELD:INDEX:NUMBER, or else 0.
};

// Whether most `lines` are such lines, and pass `test`.
bool MostArePairs(std::span<const std::string_view> lines,
                  absl::FunctionRef<bool(const PairLine&)> test);

}  // namespace oarlock
