#include "data/features/bad_rows.h"

#include <algorithm>

#include <absl/strings/numbers.h>

namespace oarlock {

StatusOr<BadRowLimit> BadRowLimit::Parse(const std::string& setting) {
  BadRowLimit limit;
  limit.setting_ = setting;
  bool valid = true;
  if (setting == "auto") {
    limit.percent_ = 1;
    limit.count_ = 10;
  } else if (setting.ends_with('%')) {
    valid = absl::SimpleAtod(setting.substr(0, setting.size() - 1), &limit.percent_) &&
            limit.percent_ >= 0 && limit.percent_ <= 100;
  } else {
    valid = absl::SimpleAtoi(setting, &limit.count_) && limit.count_ >= 0;
  }
  if (valid) return limit;
  return Mistake("data.max_bad_rows must be a count or a percentage such as 0.1%, not ",
                 Quote(setting));
}

Status BadRowLimit::Check(const std::string& path, int64_t file_rows, int64_t bad,
                          const std::string& example) const {
  constexpr double kRounding = 1e-9;  // So that 0.7% of 1,000 is 7.
  const auto share =
      static_cast<int64_t>(static_cast<double>(file_rows) * percent_ / 100 + kRounding);
  const int64_t most = std::max(count_, share);
  if (bad <= most) return OkStatus();
  return Mistake(path, " has more than ", Count(most, "bad row"), " in ", WithCommas(file_rows),
                 ", the limit of data.max_bad_rows (", setting_, "). One is on line ", example);
}

}  // namespace oarlock
