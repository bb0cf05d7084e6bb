// Which feature each row and column of a dense parameter belongs to. The answer comes from the
// program's ops, so it holds for a user's own program too.
#pragma once

#include <map>
#include <string>

#include "framework/program.h"
#include "proto/job.pb.h"

namespace oarlock {

// A name for each position, which stays when features come or go. Empty for an axis that does not
// depend on the list of features.
struct ParameterAxes {
  Names rows;  // Of the right side of a matrix product: what each multiplies.
  Names columns;
};

// By parameter. It takes a checked forward program.
std::map<std::string, ParameterAxes> NameAxes(const pb::ProgramDesc& program,
                                              const pb::DataConfig& data);

}  // namespace oarlock
