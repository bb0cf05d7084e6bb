// Settings as YAML that loads again to the same values.
#pragma once

#include <string>

#include "settings/key.h"

namespace oarlock {

// On one line. An unset key has its default, or else is null.
std::string ToYaml(const Section& section, const KeyField& key);

// A job file with every key that is set.
std::string ToYaml(const pb::Job& job);

}  // namespace oarlock
