// Dividing a sample's rows by the values of a column, as `oarlock eval --by` does.
#pragma once

#include <string>
#include <vector>

#include "insight/encoded_rows.h"

namespace oarlock {

struct Slicing {
  std::string column;
  std::vector<std::string> values;     // Of the slices, in the order in which they were met.
  std::vector<uint16_t> slice_of_row;  // For each of the EncodedRows.
};

// `rows` must be those of `sample`, in both functions.

// By each of `kept`, which the sample must have been drawn with. Too many values are a Mistake.
StatusOr<std::vector<Slicing>> SliceByKept(const RowSample& sample, const EncodedRows& rows,
                                           const std::vector<std::string>& kept);

// By the first `most` of `columns` that make useful slices: the rows' own columns of one value a
// row, which have a few values in all. `columns` must be ones that the model reads.
std::vector<Slicing> ChooseSlicings(const RowSample& sample, const EncodedRows& rows,
                                    const std::vector<std::string>& columns, size_t most);

}  // namespace oarlock
