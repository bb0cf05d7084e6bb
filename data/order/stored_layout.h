// A file's layout as its index keeps it. An index is always of labelled rows.
#pragma once

#include "data/formats/layout.h"
#include "proto/data.pb.h"

namespace oarlock {

// `layout` is that of a TextDecoder which has seen the whole file.
pb::FileLayout StoreLayout(const Layout& layout);

StatusOr<Layout> LoadLayout(const pb::FileLayout& stored);

}  // namespace oarlock
