// Reading a label's cell.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "data/features/key_encoder.h"

namespace oarlock {

// 0/1, -1/1, true/false, yes/no, t/f or y/n. `cell` is in its canonical form.
std::optional<bool> ParseLabel(std::string_view cell);

// The text of a class. A word such as NULL stays, as it may be one. None for junk.
std::optional<std::string_view> ClassText(std::string_view cell, KeyEncoder& keys);

// Turns the cells of a job's labels into numbers. Not thread-safe.
class LabelParser {
 public:
  // `data` must outlive the parser. `keys` makes the canonical texts of the cells' file. Where
  // the layout ignores labels, only width() may be called.
  LabelParser(const pb::DataConfig& data, const Layout& layout, KeyEncoder& keys);

  const std::vector<std::string>& names() const { return names_; }
  // The numbers that a row has in a batch.
  size_t width() const { return width_; }

  // Whether the cells 0 and 1 stand for those numbers.
  bool takes_digits() const { return takes_digits_; }

  // The usual case, which needs no call. False if `cell` needs Parse.
  bool ParseDigit(std::string_view cell, float& label) const {
    if (!takes_digits_ || cell.size() != 1 || (cell[0] | 1) != '1') return false;
    label = static_cast<float>(cell[0] - '0');
    return true;
  }
  // Returns why `cell` is no value of label `index`, or nothing. It sets that label in `row`, which
  // starts as zeros: to a number or kMissingLabel, or with many classes, to 1 in its class's place.
  std::string Parse(std::string_view cell, size_t index, KeyEncoder& keys,
                    std::span<float> row) const;

 private:
  std::string ParseNumeric(std::string_view cell, float& label) const;
  bool IsMissing(std::string_view cell) const;

  const pb::DataConfig& data_;
  Decimal decimal_;
  bool detects_encoding_;
  std::vector<std::string> names_;
  size_t width_;
  std::vector<std::string> positives_;
  absl::flat_hash_map<std::string, int> classes_;
  bool takes_digits_;
};

}  // namespace oarlock
