#pragma once

#include <vector>

#include "base/status.h"
#include "table/tablet.h"

namespace oarlock {

namespace pb {
class TabletMap;
}

// Gives each of `pservers` a run of the tablets, of nearly equal length.
pb::TabletMap DealTablets(int pservers);

// Says which pserver owns a tablet, by the pserver's rank. Every tablet has exactly one owner. It
// never changes, so any thread may ask it.
class TabletMap {
 public:
  // One pserver owns everything.
  TabletMap() = default;
  // A Mistake unless the message gives each tablet to one of its pservers.
  static StatusOr<TabletMap> Create(const pb::TabletMap& message);

  int pservers() const { return pservers_; }
  int OwnerOf(int tablet) const { return owners_[tablet]; }
  TabletSet TabletsOf(int rank) const;

 private:
  int pservers_ = 1;
  std::vector<int> owners_ = std::vector<int>(kTablets);
};

}  // namespace oarlock
