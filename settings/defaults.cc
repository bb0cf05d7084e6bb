#include "settings/defaults.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>

#include "settings/checks.h"

namespace oarlock {
namespace {

// A section such as `train` is always there. A feature's own optimizer is there only if it is
// given.
bool IsPermanentSection(const KeyField& key) {
  return HoldsSections(key) && !key.is_repeated() && !Declared(key).has_ruled();
}

bool IsAnother(const Section& stored, const Section& section) {
  return std::ranges::any_of(KeysOf(section), [&](const KeyField& key) {
    return Declared(key).identifies() && IsSet(section, key) &&
           ValuesOf(section, key) != ValuesOf(stored, key);
  });
}

struct Heir {
  const pb::Job& job;  // The sections that it fills are parts of this.
  const GivenKeys& given;
  const StoredJob& source;

  void Fill(const Section& stored, Section& section, const std::string& prefix) const {
    if (IsAnother(stored, section)) return;
    const auto& r = *section.GetReflection();
    for (const KeyField& key : KeysOf(section)) {
      const std::string name = Cat(prefix, key.name());
      if (source.IsDeclined(name)) continue;
      const bool is_fixed = Declared(key).resume() == pb::Key::FIXED;
      const bool is_taken = (Declared(key).inherited() || (is_fixed && source.is_resumed)) &&
                            IsSet(stored, key) && HasWhatItNeeds(job, section, key);
      if (!HoldsSections(key)) {
        if (is_taken && !IsSet(section, key) && !(key.is_repeated() && given.contains(name)))
          SetValues(section, key, ValuesOf(stored, key));
      } else if (!key.is_repeated() && is_fixed &&
                 (is_taken || IsSet(section, key) || IsPermanentSection(key))) {
        Fill(r.GetMessage(stored, &key), *r.MutableMessage(&section, &key), name + ".");
      }
    }
  }

  template <typename Feature>
  void FillByName(const google::protobuf::RepeatedPtrField<Feature>& stored,
                  google::protobuf::RepeatedPtrField<Feature>& features,
                  const std::string& prefix) const {
    absl::flat_hash_map<std::string, const Feature*> by_name;
    for (const Feature& feature : stored) by_name[feature.name()] = &feature;
    for (Feature& feature : features) {
      const auto found = by_name.find(feature.name());
      if (found != by_name.end()) Fill(*found->second, feature, prefix);
    }
  }
};

}  // namespace

bool StoredJob::IsDeclined(const std::string& key) const {
  return std::ranges::any_of(
      nulls, [&](const std::string& null) { return (key + ".").starts_with(null + "."); });
}

void Inherit(const StoredJob& stored, const GivenKeys& given, pb::Job& job) {
  Heir{job, given, stored}.Fill(stored.job, job, "");
}

void InheritFeatures(const StoredJob& stored, pb::Job& job) {
  const GivenKeys none;
  const Heir heir{job, none, stored};
  heir.FillByName(stored.job.data().dense(), *job.mutable_data()->mutable_dense(), "data.dense.");
  heir.FillByName(stored.job.data().sparse(), *job.mutable_data()->mutable_sparse(),
                  "data.sparse.");
}

void WriteOutDefaults(pb::Job& job) {
  VisitKeys(job, [&](Section& section, const KeyField& key, const std::string& /*name*/) {
    if (IsPermanentSection(key)) {
      section.GetReflection()->MutableMessage(&section, &key);
    } else if (!Declared(key).has_ruled() && HasWhatItNeeds(job, section, key)) {
      WriteOutDefault(section, key);
    }
    return OkStatus();
  }).IgnoreError();
}

void WriteOutDefault(Section& section, const KeyField& key) {
  if (IsSet(section, key) || HoldsSections(key)) return;
  const auto& items = Declared(key).default_items();
  SetValues(section, key,
            key.is_repeated() ? std::vector(items.begin(), items.end()) : ValuesOf(section, key));
}

pb::DataConfig RecipeOf(pb::DataConfig data) {
  VisitKeys(data, [](Section& section, const KeyField& key, const std::string& /*name*/) {
    if (!Declared(key).in_recipe()) Unset(section, key);
    return OkStatus();
  }).IgnoreError();
  return data;
}

}  // namespace oarlock
