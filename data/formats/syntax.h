// The formats by kind, for callers that do not read FormatTraits yet.
#pragma once

#include "data/formats/columns.h"
#include "data/formats/format_table.h"

namespace oarlock {

enum class Syntax : uint8_t { kDelimited, kLibsvm, kLibffm, kSlots, kTfRecord, kParquet };

inline StatusOr<Syntax> SyntaxOf(std::string_view name) {
  OARLOCK_ASSIGN(const DataFormat* format, FormatNamed(name));
  const FormatTraits& traits = format->traits();
  if (traits.has_schema) return traits.is_text ? Syntax::kDelimited : Syntax::kParquet;
  if (traits.is_weighted) return traits.has_numbered_fields ? Syntax::kLibffm : Syntax::kLibsvm;
  return traits.is_text ? Syntax::kSlots : Syntax::kTfRecord;
}
inline bool IsBinary(Syntax syntax) { return syntax >= Syntax::kTfRecord; }

inline std::vector<std::string> CriteoColumns() {
  return (*FormatNamed("criteo"))->traits().columns;
}
inline constexpr int kCriteoDenseColumns = 13;
inline constexpr std::string_view kPairsLabel = "label";
inline constexpr std::string_view kLibsvmFeatures = "features";
inline constexpr std::string_view kLibsvmQuery = "qid";

}  // namespace oarlock
