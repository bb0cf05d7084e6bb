#include "settings/resume.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "settings/text.h"

namespace oarlock {
namespace {

std::vector<std::string> NamesOf(const std::vector<const Section*>& sections) {
  std::vector<std::string> names(sections.size());
  std::ranges::transform(sections, names.begin(), [](const auto* each) { return NameOf(*each); });
  return names;
}

// Appends, in words, the differences in keys of the kind `wanted`.
void Compare(const Section& saved, const Section& now, const std::string& prefix,
             pb::Key::Resume wanted, std::vector<std::string>& differences) {
  for (const KeyField& key : KeysOf(saved)) {
    const std::string name = Cat(prefix, key.name());
    const auto note = [&](pb::Key::Resume kind, const std::string& was, const std::string& is) {
      if (kind == wanted && was != is)
        differences.push_back(Cat(name, " was ", was, " and is ", is));
    };
    pb::Key::Resume kind = Declared(key).resume();
    if (kind == pb::Key::FREE) continue;
    if (!HoldsSections(key)) {
      if (Declared(key).fixed_presence() && IsSet(saved, key) != IsSet(now, key))
        kind = pb::Key::FIXED;
      note(kind, ToYaml(saved, key), ToYaml(now, key));
    } else if (!key.is_repeated()) {
      const auto& r = *saved.GetReflection();
      Compare(r.GetMessage(saved, &key), r.GetMessage(now, &key), name + ".", wanted, differences);
    } else if (const auto were = SectionsOf(saved, key), are = SectionsOf(now, key);
               NamesOf(were) != NamesOf(are)) {
      const auto list = [](const auto& features) {
        return Cat("[", Escape(absl::StrJoin(NamesOf(features), ", ")), "]");
      };
      note(kind, list(were), list(are));
    } else {
      for (size_t i = 0; i < are.size(); ++i)
        Compare(*were[i], *are[i], PrefixOf(name, *are[i]), wanted, differences);
    }
  }
}

}  // namespace

Status CheckSameJob(const pb::Job& saved, const pb::Job& job) {
  std::vector<std::string> differences;
  Compare(saved, job, "", pb::Key::FIXED, differences);
  if (differences.empty()) return OkStatus();
  return Mistake(
      "the folder holds another job: ", absl::StrJoin(differences, "; "),
      ". A resume may change only some keys, such as epochs, learning rates and limits; "
      "`oarlock schema --markdown` marks them all. To start anew, give another --out, or "
      "--overwrite");
}

std::vector<std::string> ChangesToTraining(const pb::Job& saved, const pb::Job& job) {
  const auto without_idle_budget = [](pb::Job each) {
    // More room is what a job needs to go on, and a budget alone changes no weight.
    if (each.tables().when_full() == pb::WHEN_FULL_STOP) each.mutable_tables()->clear_memory();
    return each;
  };
  std::vector<std::string> differences;
  Compare(without_idle_budget(saved), without_idle_budget(job), "", pb::Key::LATER_STEPS,
          differences);
  return differences;
}

}  // namespace oarlock
