#include "preflight/data_moves.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace oarlock {

bool DataMoves::Learn(const std::string& from, const std::string& to) {
  if (from == to) return false;
  // The names at the end that both paths have did not change.
  size_t same =
      std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first - from.rbegin();
  while (same > 0 && from[from.size() - same] != '/') --same;
  std::pair move(from.substr(0, from.size() - same), to.substr(0, to.size() - same));
  if (same == 0 || std::ranges::count(starts_, move) > 0) return false;
  starts_.push_back(std::move(move));
  return true;
}

std::optional<std::string> DataMoves::PlaceOf(const std::string& path) const {
  for (const auto& [from, to] : std::views::reverse(starts_)) {
    // After a move into a subfolder, a path may be at its new place already.
    if (to.size() > from.size() && (path + "/").starts_with(to + "/")) continue;
    if ((path + "/").starts_with(from + "/")) return to + path.substr(from.size());
  }
  return std::nullopt;
}

void DataMoves::FollowExclusions(pb::DataConfig& data) const {
  std::set<std::string> paths;
  for (const std::string& path : data.exclude()) paths.insert({path, PlaceOf(path).value_or(path)});
  data.mutable_exclude()->Assign(paths.begin(), paths.end());
}

}  // namespace oarlock
