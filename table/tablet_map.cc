#include "table/tablet_map.h"

#include <algorithm>

#include "proto/tablets.pb.h"

namespace oarlock {

pb::TabletMap DealTablets(int pservers) {
  pb::TabletMap message;
  message.set_pservers(pservers);
  for (int tablet = 0; tablet < kTablets; ++tablet)
    message.add_owners(tablet * pservers / kTablets);
  return message;
}

StatusOr<TabletMap> TabletMap::Create(const pb::TabletMap& message) {
  const auto is_pserver = [&](int rank) { return rank >= 0 && rank < message.pservers(); };
  if (message.owners_size() != kTablets || !std::ranges::all_of(message.owners(), is_pserver)) {
    return Mistake("the tablet map must give each of ", Count(kTablets, "tablet"), " to one of ",
                   Count(message.pservers(), "pserver"));
  }
  TabletMap map;
  map.pservers_ = message.pservers();
  map.owners_.assign(message.owners().begin(), message.owners().end());
  return map;
}

TabletSet TabletMap::TabletsOf(int rank) const {
  TabletSet tablets;
  for (int tablet = 0; tablet < kTablets; ++tablet) tablets[tablet] = owners_[tablet] == rank;
  return tablets;
}

}  // namespace oarlock
