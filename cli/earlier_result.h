#pragma once

#include "data/result_writer.h"

namespace oarlock {

// Whether the file holds what `predict` or `embeddings` wrote earlier, and so may be replaced by a
// result with `columns`. That is told from the names of the file's columns. Where it has no header,
// it is told from the first row, whose numbers must be written as a result's are.
StatusOr<bool> IsEarlierResult(Storage& storage, const std::string& path,
                               const ResultColumns& columns, bool has_header);

}  // namespace oarlock
