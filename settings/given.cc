#include "settings/given.h"

#include <google/protobuf/unknown_field_set.h>

namespace oarlock {
namespace {

// The mark of a key has the key's number plus this, which no key's number reaches.
constexpr int kFirstMark = 1000;

}  // namespace

Given HowGiven(const Section& section, const KeyField& key) {
  const auto& marks = section.GetReflection()->GetUnknownFields(section);
  for (int i = marks.field_count(); i-- > 0;) {
    if (marks.field(i).number() == kFirstMark + key.number())
      return static_cast<Given>(marks.field(i).varint());
  }
  return Given::kOmitted;
}

void MarkGiven(Section& section, const KeyField& key, Given how) {
  const auto& r = *section.GetReflection();
  r.MutableUnknownFields(&section)->AddVarint(kFirstMark + key.number(), static_cast<int>(how));
  if (how != Given::kAsNull || !IsPermanentSection(key)) return;
  Section& inner = *r.MutableMessage(&section, &key);
  for (const KeyField& each : KeysOf(inner)) MarkGiven(inner, each, how);
}

}  // namespace oarlock
