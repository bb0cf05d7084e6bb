// The layers that Input puts on a file. Their errors name `path`.
#pragma once

#include "data/formats/streams.h"

namespace oarlock {

StatusOr<std::unique_ptr<ByteStream>> Gunzip(Input input, const std::string& path);
StatusOr<std::unique_ptr<ByteStream>> Unzstd(Input input, const std::string& path);

// iconv's name for the UTF-16 or UTF-32 that `start` is in, or null.
const char* WideEncoding(std::string_view start);
// To UTF-8. The input must have a WideEncoding.
StatusOr<std::unique_ptr<ByteStream>> Narrow(Input input, const std::string& path);

// Turns each CR that no LF follows into one.
StatusOr<std::unique_ptr<ByteStream>> FeedLines(Input input, const std::string& path);

}  // namespace oarlock
