// The formats that there are, and telling them apart.
#pragma once

#include <string>
#include <string_view>

#include "data/formats/format.h"

namespace oarlock {

// All of them, as "a, b or c", each between two of `quote`.
std::string FormatNames(std::string_view quote);

// Of a value of data.format. An unknown one is a Mistake.
StatusOr<const DataFormat*> FormatNamed(std::string_view name);

// That of text which no format recognizes.
const DataFormat& DefaultFormat();

// The format whose magic number `start` begins with, or null.
const DataFormat* FormatWithMagic(std::string_view start);

// Null for text. A file that is neither text nor of a binary format is a Mistake.
StatusOr<const DataFormat*> BinaryFormat(Input& input, const std::string& path);

// The format that the content suggests; null for a file with no rows. It takes nothing from
// `input`.
StatusOr<const DataFormat*> DetectFormat(Input& input, const std::string& path);
// The name of that format, or nothing.
StatusOr<std::string> DetectFormat(Storage& storage, const std::string& path);

}  // namespace oarlock
