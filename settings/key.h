// A key of the job file, whichever it is: what proto/job.proto declares of it, and its values as
// the job file spells them.
#pragma once

#include <functional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "proto/job.pb.h"

namespace oarlock {

// The job, one of its sections, a feature or an optimizer.
using Section = google::protobuf::Message;
using KeyField = google::protobuf::FieldDescriptor;

inline const pb::Key& Declared(const KeyField& key) { return key.options().GetExtension(pb::key); }

// In the order of their declarations.
inline auto KeysOf(const google::protobuf::Descriptor& section) {
  return std::views::iota(0, section.field_count()) |
         std::views::transform([&section](int i) -> const KeyField& { return *section.field(i); });
}
inline auto KeysOf(const Section& section) { return KeysOf(*section.GetDescriptor()); }

// By its name or its alias. Null if there is none.
const KeyField* FindKey(const google::protobuf::Descriptor& section, std::string_view name);

inline bool HoldsSections(const KeyField& key) { return key.message_type() != nullptr; }
// A section such as `train` is always there. A feature's own optimizer is there only if it is
// given.
inline bool IsPermanentSection(const KeyField& key) {
  return HoldsSections(key) && !key.is_repeated() && !Declared(key).has_ruled();
}

// Such as "by_partition" for ORDER_BY_PARTITION.
std::string Spelling(const google::protobuf::EnumValueDescriptor& value);
template <typename Enum>
  requires std::is_enum_v<Enum>
std::string Spelling(Enum value) {
  return Spelling(*google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value));
}
// Of all values of a key that is an enum.
std::vector<std::string> Spellings(const KeyField& key);

// A list is set if it has an item.
bool IsSet(const Section& section, const KeyField& key);
// Set, and to something other than 0, false or an enum's first value.
bool IsInUse(const Section& section, const KeyField& key);
void Unset(Section& section, const KeyField& key);

// The next three are not for keys that hold sections.

// The items of a list, or the one value of another key. An unset key has its default, if any.
std::vector<std::string> ValuesOf(const Section& section, const KeyField& key);
// Sets the value, or appends it to a list. The message of an error starts with "must be".
Status PutValue(Section& section, const KeyField& key, const std::string& text);
// Replaces the key's values by valid ones, such as those that ValuesOf gave.
void SetValues(Section& section, const KeyField& key, const std::vector<std::string>& texts);

// The sections that a key holds, in order. An unset key holds none.
std::vector<Section*> SectionsOf(Section& section, const KeyField& key);
std::vector<const Section*> SectionsOf(const Section& section, const KeyField& key);

// Calls `visit` on each key of `section`, and then on those of the sections that the key still
// holds. `name` is for messages, such as "train.epochs" or "data.sparse, 'item': dim".
using KeyVisitor = std::function<Status(Section&, const KeyField&, const std::string& name)>;
Status VisitKeys(Section& section, const KeyVisitor& visit, const std::string& prefix = "");

// What stands before the names of the keys of `item`, which the key `name` holds.
std::string PrefixOf(const std::string& name, const Section& item);
// Of a feature. Empty for another section.
std::string NameOf(const Section& section);

}  // namespace oarlock
