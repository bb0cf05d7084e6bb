// How a file of delimited text writes its numbers and dates.
#pragma once

#include <string>

#include "data/formats/layout.h"

namespace oarlock {

// `layout` has the file's columns, and the job's decimal mark and order of dates. The file's first
// rows may show another order, which then holds. They cannot change what a number means: if they
// show another mark, the numbers that could have either are refused.
Status FindLocale(const Head& head, const std::string& path, const pb::DataConfig& data,
                  Layout& layout);

}  // namespace oarlock
