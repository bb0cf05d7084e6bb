#include "cli/describe_recipe.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "proto/features.h"
#include "settings/key.h"

namespace oarlock {
namespace {

// Those that ask for something, under the job file's keys.
std::string SettingsText(const Section& settings) {
  std::vector<std::string> entries;
  for (const KeyField& key : KeysOf(settings)) {
    // Without a default, even 0 or false was asked for.
    const bool is_choice = IsSet(settings, key) &&
                           (Declared(key).fixed_presence() || Declared(key).inherited()) &&
                           !key.has_default_value();
    // An enum's first value is in use too, where the key has no default.
    const bool is_part = key.name() == "part" && IsSet(settings, key);
    if (key.name() == "name" || (!is_choice && !is_part && !IsInUse(settings, key))) continue;
    std::string value = HoldsSections(key)
                            ? Cat("{", SettingsText(*SectionsOf(settings, key)[0]), "}")
                            : absl::StrJoin(ValuesOf(settings, key), ", ");
    if (key.is_repeated()) value = Cat("[", value, "]");
    if (key.name() == "split") value = Cat("'", value, "'");
    entries.push_back(Cat(key.name(), ": ", value));
  }
  return absl::StrJoin(entries, ", ");
}

}  // namespace

std::string DescribeRecipe(const pb::DataConfig& data) {
  std::string text;
  const auto line = [&](const char* name, const auto&... parts) {
    text += absl::StrFormat("%-12s%s\n", name, Escape(Cat(parts...)));
  };
  const auto feature = [&](const auto& column) {
    const std::string settings = SettingsText(column);
    if (!settings.empty()) line("feature", column.name(), " {", settings, "}");
  };
  line(LabelCount(data) > 1 ? "labels" : "label", absl::StrJoin(LabelNames(data), ", "));
  if (IsMulticlass(data)) line("classes", absl::StrJoin(data.classes(), ", "));
  for (const pb::Join& join : data.join()) line("join", join.name(), " {", SettingsText(join), "}");
  if (data.has_weight()) line("weight", data.weight());
  if (data.has_negative_rate()) line("negatives", "kept at a rate of ", data.negative_rate());
  for (const pb::DenseColumn& column : data.dense()) feature(column);
  for (pb::SparseColumn column : data.sparse()) {
    if (column.pooling() == UsualPooling(column)) column.clear_pooling();
    feature(column);
  }
  return text;
}

}  // namespace oarlock
