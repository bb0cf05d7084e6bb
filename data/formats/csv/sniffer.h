#pragma once

#include "data/formats/layout.h"

namespace oarlock {

// Finds the delimiter, the header and the decimal mark. `format` is csv or criteo.
StatusOr<Layout> FindDelimitedLayout(const Head& head, const std::string& path,
                                     std::string_view format, const pb::DataConfig& data,
                                     Labels labels);

}  // namespace oarlock
