#pragma once

#include "data/results/result_writer.h"

namespace oarlock {

// The columns of the files that a model is trained on.
struct ModelColumns {
  std::vector<std::string> labels;
  std::vector<std::string> features;
};

enum class Occupant : uint8_t {
  kEmptyResult,
  kResult,
  kModelData,  // It ends like a result, but has columns of the model that the new one would lack.
  kOther,
};

// Whether the file holds what `predict` or `embeddings` wrote earlier, and so may be replaced by a
// result with `columns`. That is told from the names of the file's columns. Where it has no header,
// it is told from the first row, whose numbers must be written as a result's are.
//
// A file with columns of `model` that `columns` lacks must also be written as a result is, and must
// not have all that training needs.
StatusOr<Occupant> OccupantOf(Storage& storage, const std::string& path,
                              const ResultColumns& columns, bool has_header,
                              const ModelColumns& model);

}  // namespace oarlock
