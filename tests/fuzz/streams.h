// Invariants of the layers below the formats. Each check returns the one that broke.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"

namespace oarlock::fuzz {

inline constexpr const char* kPath = "the-file";

inline Status Broken(const std::string& what) { return absl::InternalError(what); }

// It may go into a log, or into a cell of rejected.tsv.
Status CheckIsText(std::string_view text);
// An error must be a Mistake that names the file.
Status CheckRefusal(const Status& status);

// False for Parquet, which a library parses, and for what unpacks to too much to read quickly.
bool IsWorthReading(std::string_view bytes);

// The content is the same however it is read, and under one more layer of compression.
Status CheckStreams(std::string_view bytes, uint64_t seed);
// What unpacks lies within `bytes`, and packs and unpacks again to the same.
Status CheckUnpack(std::string_view bytes);

}  // namespace oarlock::fuzz
