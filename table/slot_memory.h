#pragma once

#include <cstddef>
#include <memory>

namespace oarlock {

// Zeroed memory for one tablet's index. Thread-safe.
//
// Indexes are probed at random, so they need huge pages, but each is smaller than a few of those.
// So they are laid one after another in chunks, and a chunk goes with the last of them. Little is
// wasted, as indexes are outgrown in about the order in which they were made.
std::shared_ptr<void> AllocateSlots(size_t bytes);

}  // namespace oarlock
