// Random rows in each format, beside what docs/reference/data.md says that they are read as.
#pragma once

#include <array>
#include <string>

#include "base/random.h"
#include "tests/support/read_back.h"

namespace oarlock {

inline constexpr std::array kWrittenFormats = {"csv",   "criteo",   "libsvm", "libffm",
                                               "slots", "tfrecord", "jsonl"};

struct WrittenFile {
  std::string bytes;
  ReadRows rows;
  std::string decimal = ".";  // What a job would decide of it.
};

// The data section for files of `format`. Those with named columns have the label y, the number n,
// the category id and the list tags.
pb::DataConfig WrittenData(const std::string& format);

// With its saving habits picked at random too. It is not compressed.
WrittenFile RandomFile(const std::string& format, size_t rows, Random& random);

}  // namespace oarlock
