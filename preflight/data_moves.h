#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "proto/job.pb.h"

namespace oarlock {

// Where a job's data has gone, as told by files that were found again by their content.
class DataMoves {
 public:
  // What was at `from` is at `to`. What lay around it is taken to have moved with it, unless it
  // has another name now. Returns whether that tells of a move that was not known.
  bool Learn(const std::string& from, const std::string& to);
  // None unless `path` lies in what has moved.
  std::optional<std::string> PlaceOf(const std::string& path) const;
  // What `data` excludes, it then excludes at its new place too.
  void FollowExclusions(pb::DataConfig& data) const;

 private:
  std::vector<std::pair<std::string, std::string>> starts_;  // Of paths, before and after.
};

}  // namespace oarlock
