#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"

namespace oarlock {

// How many rows of one file may be bad: data.max_bad_rows. It does not change once it is parsed.
class BadRowLimit {
 public:
  // A count, a percentage such as "0.1%", or "auto": 1%, and at least 10 rows.
  static StatusOr<BadRowLimit> Parse(const std::string& setting);

  // A Mistake if `bad` rows are too many. `example` is "LINE: reason" for one of them.
  Status Check(const std::string& path, int64_t file_rows, int64_t bad,
               const std::string& example) const;

 private:
  std::string setting_;
  double percent_ = 0;
  int64_t count_ = 0;
};

}  // namespace oarlock
