// The layers that Input puts on a file. Their errors name `path`.
#pragma once

#include "data/formats/streams.h"

namespace oarlock {

std::unique_ptr<ByteStream> Gunzip(Input input, const std::string& path);
std::unique_ptr<ByteStream> Unzstd(Input input, const std::string& path);

// ICU's name for the UTF-16 or UTF-32 that `start` is in, or null.
const char* WideEncoding(std::string_view start);
// To UTF-8, from a WideEncoding.
std::unique_ptr<ByteStream> Narrow(Input input, const std::string& path, const char* encoding);

// Turns each CR that no LF follows into one.
std::unique_ptr<ByteStream> FeedLines(Input input);

}  // namespace oarlock
