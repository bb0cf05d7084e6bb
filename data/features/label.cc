#include "data/features/label.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "proto/features.h"

namespace oarlock {

std::optional<bool> ParseLabel(std::string_view cell) {
  if (IsOneOf(cell, {"1", "+1", "true", "yes", "t", "y"})) return true;
  if (IsOneOf(cell, {"0", "-1", "false", "no", "f", "n"})) return false;
  const Number number = ParseNumber(cell, Decimal::kUnknown);
  if (number.kind != Number::kFinite || (number.value != 0 && std::abs(number.value) != 1))
    return {};
  return number.value == 1;
}

LabelParser::LabelParser(const pb::DataConfig& data, Decimal decimal, KeyEncoder& keys)
    : data_(data),
      decimal_(decimal),
      detects_encoding_(data.encoding() == "auto"),
      names_(LabelNames(data)) {
  for (const std::string& value : data.positive()) {
    positives_.emplace_back(keys.Canonical(value).value_or(value));
    if (data.encoding() == "bytes" || IsAscii(value)) continue;
    // The job file need not have the encoding of the data.
    KeyEncoder either(Encoding::kAuto, Layout());
    positives_.emplace_back(either.Canonical(value).value_or(value));
  }
}

bool LabelParser::IsBinary(size_t index) const { return ObjectiveOf(data_, index).has_classes; }

std::string LabelParser::Parse(std::string_view cell, size_t index, KeyEncoder& keys,
                               float& label) const {
  if (!IsBinary(index)) {
    const auto [kind, value] = ParseNumber(cell, decimal_);
    if (kind != Number::kFinite || std::abs(value) > std::numeric_limits<float>::max()) {
      return Cat("the label ", Quote(cell),
                 kind == Number::kAmbiguous ? kAmbiguousNumber : " is not a finite number");
    }
    label = static_cast<float>(value) + 0.0F;
    return {};
  }
  // Labels that should be numbers do not show a file's encoding, so they may not be decoded yet.
  const std::string decoded = detects_encoding_ && !IsAscii(cell) ? AsUtf8(cell) : "";
  const std::optional<std::string_view> text = keys.Canonical(decoded.empty() ? cell : decoded);
  if (!text) return Cat("the label ", Quote(cell), " is not text");
  if (text->empty()) return "the label is empty";
  if (!positives_.empty()) {
    label = std::ranges::count(positives_, *text) > 0 ? 1 : 0;
    return label == 0 && FoldCase(*text) == names_[index] ? "the row repeats the header" : "";
  }
  const std::optional<bool> is_positive = ParseLabel(*text);
  label = is_positive.value_or(false) ? 1 : 0;
  if (is_positive) return {};
  return Cat("the label ", Quote(*text),
             " is not 0/1, -1/1, true/false or yes/no; for other values, set data.positive, or "
             "data.objective: regression");
}

}  // namespace oarlock
