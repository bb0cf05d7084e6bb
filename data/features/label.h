// Reading a label's cell.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/features/key_encoder.h"

namespace oarlock {

// 0/1, -1/1, true/false, yes/no, t/f or y/n. `cell` is in its canonical form.
std::optional<bool> ParseLabel(std::string_view cell);

// Turns the cells of a job's labels into numbers. Not thread-safe.
class LabelParser {
 public:
  // `data` must outlive the parser. `keys` makes the canonical texts of the cells' file.
  LabelParser(const pb::DataConfig& data, Decimal decimal, KeyEncoder& keys);

  const std::vector<std::string>& names() const { return names_; }
  bool IsBinary(size_t index) const;

  // The usual case, which needs no call. False if `cell` needs Parse.
  bool ParseDigit(std::string_view cell, float& label) const {
    if (!positives_.empty() || cell.size() != 1 || (cell[0] | 1) != '1') return false;
    label = static_cast<float>(cell[0] - '0');
    return true;
  }
  // Returns why `cell` is no value of label `index`, or nothing.
  std::string Parse(std::string_view cell, size_t index, KeyEncoder& keys, float& label) const;

 private:
  const pb::DataConfig& data_;
  Decimal decimal_;
  bool detects_encoding_;
  std::vector<std::string> names_;
  std::vector<std::string> positives_;
};

}  // namespace oarlock
