#include "master/lost_rows.h"

#include <array>

#include <absl/strings/str_format.h>

#include "data/files/partitions.h"
#include "job/schedule.h"
#include "master/reject_log.h"

namespace oarlock {
namespace {

// Those that were trained before the job went on to the latest rows.
int64_t EarlierRows(const pb::Manifest& manifest) {
  if (!manifest.has_latest_rows()) return 0;
  return RowsThatPass(manifest, RowFilter::Training(manifest.job().data()));
}

Status CheckTotal(const pb::Manifest& manifest, const std::string& rejected_path) {
  constexpr int64_t kLeastLost = 100;
  constexpr int64_t kRowsForEachLost = 20;
  const int64_t lost = RowsRejected(manifest.files());
  const int64_t rows = EarlierRows(manifest) + EpochRows(manifest);
  if (lost <= std::max(kLeastLost, rows / kRowsForEachLost)) return OkStatus();
  return Mistake(WithCommas(lost), " of the ", Count(rows, "row"), " in ",
                 Count(manifest.files_size(), "file"), " are bad; see ", rejected_path,
                 ". To train without them, set data.max_bad_rows to a count for each file");
}

Status CheckClasses(const pb::Manifest& manifest, const std::string& rejected_path) {
  constexpr double kLeastLost = 20;
  constexpr double kMostExtraShare = 0.05;
  const auto seen = static_cast<double>(manifest.positives_seen() + manifest.negatives_seen());
  if (seen == 0) return OkStatus();
  // Bad rows are counted in the first epoch over the files.
  const pb::Progress& progress = manifest.progress();
  int64_t good =
      EarlierRows(manifest) +
      (progress.epoch() > FirstEpoch(manifest) ? EpochRows(manifest) : progress.epoch_row());
  std::array<double, 2> lost{};
  for (const pb::DataFile& file : manifest.files()) {
    good -= file.rows_rejected();
    lost[0] += static_cast<double>(file.negatives_rejected());
    lost[1] += static_cast<double>(file.positives_rejected());
  }
  const double rate = static_cast<double>(manifest.positives_seen()) / seen;
  const auto rows = [&](size_t y) {
    return lost[y] + static_cast<double>(good) * (y == 1 ? rate : 1 - rate);
  };
  // A loss in the common class runs into the limit on all rows.
  const size_t rare = rows(1) <= rows(0) ? 1 : 0;
  if (good <= 0 || lost[rare] < kLeastLost) return OkStatus();
  const double share = lost[rare] / rows(rare);
  const double other_share = lost[1 - rare] / rows(1 - rare);
  if (share < 2 * other_share + kMostExtraShare) return OkStatus();
  return Mistake(absl::StrFormat(
      "%.3g%% of the %s rows are bad, but %.3g%% of the others, so the model would predict that "
      "class too seldom. Mend those rows; see %s. To train without them, set data.max_bad_rows to "
      "a count or a share, such as 1%%",
      100 * share, rare == 1 ? "positive" : "negative", 100 * other_share, rejected_path));
}

}  // namespace

Status CheckLostRows(const pb::Manifest& manifest, const std::string& rejected_path) {
  if (manifest.job().data().max_bad_rows() != "auto") return OkStatus();
  OARLOCK_TRY(CheckTotal(manifest, rejected_path));
  return CheckClasses(manifest, rejected_path);
}

}  // namespace oarlock
