// Parameter files in PaddlePaddle's layout: one record a variable. docs/reference/programs.md
// describes it.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/storage.h"
#include "framework/host_tensor.h"
#include "framework/program.h"

namespace oarlock {

using Parameters = std::map<std::string, HostTensor>;

// Reads one record from the front of untrusted `bytes`, and moves past it. A record does not say
// whether it holds a tensor or selected rows. The result has passed HostTensor::Check.
StatusOr<HostTensor> ReadTensorRecord(VarKind kind, std::string_view& bytes);
void WriteTensorRecord(const HostTensor& tensor, std::string& bytes);

// A combined file: the records of the first block's persistable tensors and selected rows, in the
// order of their names. Each must fit its variable's shape, and no byte may be left over.
StatusOr<Parameters> ParseParameters(const pb::ProgramDesc& program, std::string_view bytes);
StatusOr<std::string> SerializeParameters(const pb::ProgramDesc& program, const Parameters& values);

// From a combined file, or from a folder with one file for each variable, named after it.
StatusOr<Parameters> LoadParameters(Storage& storage, const pb::ProgramDesc& program,
                                    const std::string& path);

}  // namespace oarlock
