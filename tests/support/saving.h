// What other programs do to a file as they save it. None of it uses the readers' code.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/random.h"

namespace oarlock {

// One member, and one frame with a checksum.
std::string Gzip(std::string_view bytes);
std::string Zstd(std::string_view bytes);

// `bytes` cut at random places into `pieces`, some of which may be empty, each compressed alone.
std::string InPieces(std::string (*compress)(std::string_view), std::string_view bytes,
                     uint64_t pieces, Random& random);

// These take valid UTF-8.
std::string Utf16(std::string_view text, bool big_endian);  // With a byte-order mark.
std::string Latin1(std::string_view text);                  // With Windows' euro sign.

std::string LittleEndian(uint64_t number, int bytes);
// In a TFRecord file. It shares no code with the reader.
std::string FrameOfRecord(std::string_view record);

}  // namespace oarlock
