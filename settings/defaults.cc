#include "settings/defaults.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>

#include "settings/checks.h"
#include "settings/given.h"

namespace oarlock {
namespace {

// A resumed job's null stands for the value that the job chose when it began.
bool IsAnother(const Section& stored, const Section& section, bool is_resumed) {
  return std::ranges::any_of(KeysOf(section), [&](const KeyField& key) {
    if (!Declared(key).identifies()) return false;
    const bool is_chosen =
        IsSet(section, key) || (!is_resumed && HowGiven(section, key) == Given::kAsNull);
    return is_chosen && ValuesOf(section, key) != ValuesOf(stored, key);
  });
}

struct Heir {
  const pb::Job& job;  // The sections that it fills are parts of this.
  bool is_resumed;

  void Fill(const Section& stored, Section& section) const {
    if (IsAnother(stored, section, is_resumed)) return;
    const auto& r = *section.GetReflection();
    for (const KeyField& key : KeysOf(section)) {
      const pb::Key& declared = Declared(key);
      const bool is_fixed = declared.resume() == pb::Key::FIXED;
      // A null asks for the default, and that of a fitted key is what the job has fitted.
      const bool is_open =
          HowGiven(section, key) == Given::kOmitted || declared.ruled() == "fitted";
      const bool is_taken = is_open && (declared.inherited() || (is_fixed && is_resumed)) &&
                            IsSet(stored, key) && HasWhatItNeeds(job, section, key);
      if (!HoldsSections(key)) {
        if (is_taken && !IsSet(section, key)) SetValues(section, key, ValuesOf(stored, key));
      } else if (!key.is_repeated() && is_fixed &&
                 (is_taken || IsSet(section, key) || IsPermanentSection(key))) {
        Fill(r.GetMessage(stored, &key), *r.MutableMessage(&section, &key));
      }
    }
  }

  template <typename Feature>
  void FillByName(const google::protobuf::RepeatedPtrField<Feature>& stored,
                  google::protobuf::RepeatedPtrField<Feature>& features) const {
    absl::flat_hash_map<std::string, const Feature*> by_name;
    for (const Feature& feature : stored) by_name[feature.name()] = &feature;
    for (Feature& feature : features) {
      const auto found = by_name.find(feature.name());
      if (found != by_name.end()) Fill(*found->second, feature);
    }
  }
};

}  // namespace

void Inherit(const StoredJob& stored, pb::Job& job) {
  Heir{job, stored.is_resumed}.Fill(stored.job, job);
}

void InheritFeatures(const StoredJob& stored, pb::Job& job) {
  const Heir heir{job, stored.is_resumed};
  heir.FillByName(stored.job.data().dense(), *job.mutable_data()->mutable_dense());
  heir.FillByName(stored.job.data().sparse(), *job.mutable_data()->mutable_sparse());
}

void InheritJoins(const StoredJob& stored, pb::DataConfig& data) {
  Heir{stored.job, stored.is_resumed}.FillByName(stored.job.data().join(), *data.mutable_join());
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
