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

std::optional<std::string_view> ClassText(std::string_view cell, KeyEncoder& keys) {
  const std::optional<std::string_view> text = keys.Canonical(cell);
  return text == "" ? keys.Canonical(cell, /*as_text=*/true) : text;
}

LabelParser::LabelParser(const pb::DataConfig& data, const Layout& layout, KeyEncoder& keys)
    : data_(data),
      decimal_(layout.decimal),
      detects_encoding_(data.encoding() == "auto"),
      names_(LabelNames(data)),
      width_(data.classes().empty() ? names_.size() : data.classes().size()),
      takes_digits_(data.positive().empty() && !IsMulticlass(data)) {
  if (layout.labels == Labels::kIgnored) return;
  // The job file need not have the encoding of the data.
  KeyEncoder of_job = KeyEncoder::OfDecoded(data);
  for (const std::string& value : data.positive()) {
    positives_.emplace_back(ClassText(value, keys).value_or(value));
    positives_.emplace_back(ClassText(value, of_job).value_or(value));
  }
  for (const std::string& value : data.classes())
    classes_.emplace(ClassText(value, of_job).value_or(value), classes_.size());
}

// With data.positive, any word is a value.
bool LabelParser::IsMissing(std::string_view cell) const {
  return Trim(cell).empty() ||
         (positives_.empty() && ParseNumber(cell, decimal_).kind == Number::kMissing);
}

std::string LabelParser::ParseNumeric(std::string_view cell, float& label) const {
  const auto [kind, value] = ParseNumber(cell, decimal_);
  if (kind != Number::kFinite || std::abs(value) >= -kMissingLabel) {
    return Cat("the label ", Quote(cell),
               kind == Number::kAmbiguous ? kAmbiguousNumber : " is not a finite number");
  }
  label = static_cast<float>(value) + 0.0F;
  return {};
}

std::string LabelParser::Parse(std::string_view cell, size_t index, KeyEncoder& keys,
                               std::span<float> row) const {
  float& label = row[index];
  if (data_.partial_labels() && IsMissing(cell)) {
    label = kMissingLabel;
    return {};
  }
  if (IsRegression(data_, index)) return ParseNumeric(cell, label);
  // Labels that should be numbers do not show a file's encoding, so they may not be decoded yet.
  const std::string decoded = detects_encoding_ && !IsAscii(cell) ? AsUtf8(cell) : "";
  const std::optional<std::string_view> text = ClassText(decoded.empty() ? cell : decoded, keys);
  if (!text) return Cat("the label ", Quote(cell), " is not text");
  if (text->empty()) return "the label is empty";
  if (!classes_.empty()) {
    const auto found = classes_.find(AbslView(*text));
    if (found == classes_.end()) return Cat("the label ", Quote(*text), " is not in data.classes");
    row[found->second] = 1;
    return {};
  }
  if (!positives_.empty()) {
    label = std::ranges::count(positives_, *text) > 0 ? 1 : 0;
    return label == 0 && FoldCase(*text) == names_[index] ? "the row repeats the header" : "";
  }
  const std::optional<bool> is_positive = ParseLabel(*text);
  label = is_positive.value_or(false) ? 1 : 0;
  if (is_positive) return {};
  return Cat("the label ", Quote(*text),
             " is not 0/1, -1/1, true/false or yes/no; for other values, set data.positive, or "
             "data.objective: regression or multiclass");
}

}  // namespace oarlock
