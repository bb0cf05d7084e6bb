// How a job file gives each key. The value alone does not tell: an empty list, a null and a key's
// `off` value all leave the key unset, but only an omitted key takes a stored job's value.
//
// The marks are kept in the section's unknown fields, so they follow a feature that is copied,
// renamed or sorted, and they go when a section is replaced.
#pragma once

#include <cstdint>

#include "settings/key.h"

namespace oarlock {

enum class Given : uint8_t { kOmitted, kAsValue, kAsNull };

Given HowGiven(const Section& section, const KeyField& key);
inline Given HowGiven(const Section& section, std::string_view name) {
  return HowGiven(section, *FindKey(*section.GetDescriptor(), name));
}

// The last mark counts. A null for a section such as `train` also marks each of its keys.
void MarkGiven(Section& section, const KeyField& key, Given how);
inline void MarkGiven(Section& section, std::string_view name, Given how) {
  MarkGiven(section, *FindKey(*section.GetDescriptor(), name), how);
}

// A job must lose its marks before it is stored or compared.
inline void ForgetHowGiven(pb::Job& job) { job.DiscardUnknownFields(); }

}  // namespace oarlock
