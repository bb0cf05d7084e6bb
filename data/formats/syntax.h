// The formats, and telling them apart.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/streams.h"

namespace oarlock {

enum class Syntax : uint8_t { kDelimited, kLibsvm, kLibffm, kSlots, kTfRecord, kParquet };

// Of a value of data.format. An unknown one is a Mistake.
StatusOr<Syntax> SyntaxOf(std::string_view format);
inline bool IsBinary(Syntax syntax) {
  return syntax == Syntax::kTfRecord || syntax == Syntax::kParquet;
}

// "parquet", "tfrecord", or nothing for text. Any other file is a Mistake.
StatusOr<std::string> BinaryFormat(Input& input, const std::string& path);

// The value of data.format that the content suggests; empty for a file with no rows. A file of
// none of the formats is a Mistake. It takes nothing from `input`.
StatusOr<std::string> DetectFormat(Input& input, const std::string& path);
StatusOr<std::string> DetectFormat(Storage& storage, const std::string& path);

// label, i1 to i13, c1 to c26.
std::vector<std::string> CriteoColumns();
inline constexpr int kCriteoDenseColumns = 13;

}  // namespace oarlock
