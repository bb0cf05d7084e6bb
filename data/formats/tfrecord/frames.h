// TensorFlow's record files. A frame is a 64-bit length, its checksum, the record, and its
// checksum.
#pragma once

#include <memory>
#include <string>

#include "data/formats/record.h"
#include "data/formats/streams.h"

namespace oarlock {

inline constexpr size_t kTfHeaderBytes = 12;
inline constexpr size_t kTfTrailerBytes = 4;

std::string TfFrame(std::string_view record);

// Whether `bytes` start with a length and its checksum.
bool StartsTfRecord(std::string_view bytes);

// The record of the first frame, unverified. None if `frames` do not start with a whole one.
std::optional<std::string_view> TakeTfRecord(std::string_view& frames);

// Verifies both checksums of every frame.
std::unique_ptr<RecordSource> ReadTfRecords(Input input, std::string path);

}  // namespace oarlock
