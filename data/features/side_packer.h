#pragma once

#include <string>
#include <utility>
#include <vector>

#include "data/formats/cells.h"
#include "data/formats/layout.h"

namespace oarlock {

// How the job reads one of a side table's columns.
struct SideColumn {
  std::string name;
  int cell = 0;
  bool as_number = false;
  bool as_time = false;
  bool as_vector = false;
  std::vector<std::string> missing;
};

// One for each of the join's `take`, with no cell yet.
std::vector<SideColumn> SideColumnsOf(const pb::DataConfig& data, const pb::Join& join);

// Packs the rows of a side table's file, with numbers and times in a spelling that needs no locale.
// Not thread-safe.
class SidePacker {
 public:
  // `layout` must outlive it.
  SidePacker(const Layout& layout, std::vector<SideColumn> uses)
      : layout_(layout), uses_(std::move(uses)) {}

  // The row lasts until the next call.
  std::string_view Pack(const Cells& cells, int64_t line);

  // The numbers and times that could not be read, and were packed as missing.
  int64_t unread() const { return unread_; }
  // "LINE: reason" for the first of those.
  const std::string& example() const { return example_; }

 private:
  std::string Plain(const SideColumn& use, std::string_view value, int64_t line);

  const Layout& layout_;
  std::vector<SideColumn> uses_;
  std::string row_;
  int64_t unread_ = 0;
  std::string example_;
};

}  // namespace oarlock
