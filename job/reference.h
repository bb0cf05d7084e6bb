// The job file's documentation, made from the keys' declarations.
#pragma once

#include <string>

namespace oarlock {

// docs/reference/job-file.md.
std::string JobFileReference();

// A JSON Schema, for editors. It describes each key alone, and none of the rules between keys.
std::string JobFileSchema();

}  // namespace oarlock
