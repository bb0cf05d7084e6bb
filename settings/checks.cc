#include "settings/checks.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace oarlock {
namespace {

Status CheckValue(const std::string& name, const KeyField& key, const std::string& text) {
  const pb::Key& declared = Declared(key);
  const bool is_real =
      key.cpp_type() == KeyField::CPPTYPE_FLOAT || key.cpp_type() == KeyField::CPPTYPE_DOUBLE;
  if (int64_t whole = 0; !is_real && absl::SimpleAtoi(text, &whole))
    return CheckRange(name, whole, declared.least(), declared.most());
  double value = 0;
  OARLOCK_CHECK(absl::SimpleAtod(text, &value));
  if (!declared.has_below()) return CheckRange(name, value, declared.least(), declared.most());
  if (value >= declared.least() && value < declared.below()) return OkStatus();
  return Mistake(name, " must be at least ", declared.least(), " and below ", declared.below(),
                 ", not ", text);
}

}  // namespace

void Normalize(Section& section) {
  VisitKeys(section, [](Section& part, const KeyField& key, const std::string& /*name*/) {
    const pb::Key& declared = Declared(key);
    const bool is_name = declared.text() == pb::Key::NAME;
    if (!IsSet(part, key) || (!is_name && !declared.has_off())) return OkStatus();
    std::vector<std::string> values = ValuesOf(part, key);
    for (size_t i = 0; i < values.size() && is_name; ++i) {
      absl::StripAsciiWhitespace(&values[i]);
      values[i] = FoldCase(values[i]);
    }
    if (declared.has_off()) std::erase(values, declared.off());
    SetValues(part, key, values);
    return OkStatus();
  }).IgnoreError();
}

Status CheckRanges(Section& section, const std::string& prefix) {
  const auto check = [](Section& part, const KeyField& key, const std::string& name) {
    const pb::Key& declared = Declared(key);
    if (!IsSet(part, key) || (!declared.has_least() && !declared.has_most_items()))
      return OkStatus();
    const std::vector<std::string> values = ValuesOf(part, key);
    if (declared.has_most_items()) {
      OARLOCK_TRY(CheckRange("the length of " + name, values.size(), 0, declared.most_items()));
    }
    for (size_t i = 0; i < values.size() && declared.has_least(); ++i)
      OARLOCK_TRY(CheckValue(key.is_repeated() ? "each of " + name : name, key, values[i]));
    return OkStatus();
  };
  return VisitKeys(section, check, prefix);
}

bool HasWhatItNeeds(const pb::Job& job, const Section& section, const KeyField& key) {
  if (!Declared(key).has_needs()) return true;
  const std::pair<std::string, std::string> needs = absl::StrSplit(Declared(key).needs(), ": ");
  const std::vector<std::string> path = absl::StrSplit(needs.first, '.');
  const Section& holder = path.size() == 1 ? section
                                           : pb::Job::GetReflection()->GetMessage(
                                                 job, FindKey(*pb::Job::descriptor(), path[0]));
  const KeyField& needed = *FindKey(*holder.GetDescriptor(), path.back());
  return needs.second.empty() ? IsInUse(holder, needed)
                              : ValuesOf(holder, needed) == std::vector{needs.second};
}

Status CheckNeeds(pb::Job& job) {
  return VisitKeys(job, [&](Section& part, const KeyField& key, const std::string& name) {
    if (!IsSet(part, key) || HasWhatItNeeds(job, part, key)) return OkStatus();
    if (!IsInUse(part, key)) {
      Unset(part, key);
      return OkStatus();
    }
    const bool is_choice = key.enum_type() != nullptr && !key.is_repeated();
    const KeyField* sibling = FindKey(*part.GetDescriptor(), Declared(key).needs());
    const std::string off = sibling == nullptr ? "" : Declared(*sibling).off();
    return Mistake(name, is_choice ? ": " + ValuesOf(part, key)[0] : "", " needs ",
                   Declared(key).needs(), off.empty() ? "" : ", other than ", off);
  });
}

}  // namespace oarlock
