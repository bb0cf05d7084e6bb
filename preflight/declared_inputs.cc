#include "preflight/declared_inputs.h"

#include <nlohmann/json.hpp>

#include "data/formats/format_table.h"
#include "job/feature_rules.h"
#include "job/job_yaml.h"
#include "models/conventions.h"
#include "models/model_folder.h"
#include "proto/features.h"
#include "settings/checks.h"
#include "settings/text.h"

namespace oarlock {
namespace {

using Json = nlohmann::json;

std::string SettingText(const Section& feature, const KeyField& key) {
  if (key.is_repeated() || HoldsSections(key)) return Cat(key.name());
  return Cat(key.name(), ": ", ToYaml(feature, key));
}

auto& FeaturesLike(const pb::DenseColumn& /*like*/, pb::Job& job) {
  return *job.mutable_data()->mutable_dense();
}
auto& FeaturesLike(const pb::SparseColumn& /*like*/, pb::Job& job) {
  return *job.mutable_data()->mutable_sparse();
}

// Whether the job's feature has that setting, which loading may have written in another form.
template <typename Feature>
bool HasSetting(pb::Job& job, int index, const Feature& declared, const KeyField& key) {
  const Feature& given = FeaturesLike(declared, job)[index];
  if (ToYaml(declared, key) == ToYaml(given, key)) return true;
  if constexpr (std::is_same_v<Feature, pb::SparseColumn>) {
    // The file of first vectors may lie elsewhere, and a format's own lists need no splitting.
    if (key.name() == "init_from") return given.has_init_from();
    if (key.name() == "split" && given.split() == kListSplit &&
        !FormatNamed(job.data().format()).value_or(&DefaultFormat())->traits().is_text)
      return true;
  }
  pb::Job trial = job;
  Feature& tried = FeaturesLike(declared, trial)[index];
  Feature source = declared;
  Feature::GetReflection()->SwapFields(&tried, &source, {&key});
  DeriveOptimizers(nullptr, trial);
  return CompleteFeatures(trial).ok() &&
         ToYaml(FeaturesLike(declared, trial)[index], key) == ToYaml(given, key);
}

template <typename Feature>
Status CheckFeature(pb::Job& job, std::string_view list, const Feature& declared) {
  const auto& features = FeaturesLike(declared, job);
  const auto given =
      std::ranges::find(features, declared.name(), [](const Feature& each) { return each.name(); });
  for (const KeyField& key : KeysOf(declared)) {
    if (key.name() == "name" || !IsSet(declared, key)) continue;
    if (given != features.end() &&
        HasSetting(job, static_cast<int>(given - features.begin()), declared, key))
      continue;
    return Mistake("the model declares ", Quote(declared.name()), " with `",
                   SettingText(declared, key), "`, but the job's ", list,
                   given == features.end() ? " lacks that feature" : " does not give it that",
                   ". Give it the same settings there, or leave them out of the model. In Python, "
                   "a job without ",
                   list, " takes the model's");
  }
  return OkStatus();
}

// Those of the job's features that the program looks up in `table`.
std::vector<const pb::SparseColumn*> FeaturesIn(const pb::DataConfig& data,
                                                const TablePlacement& table) {
  std::vector<const pb::SparseColumn*> features;
  for (const std::string& feed : table.key_feeds) {
    const int feature = FindSparse(data, FoldCase(feed).erase(0, SparseFeed("").size()));
    if (feature >= 0) features.push_back(&data.sparse(feature));
  }
  return features;
}

Status CheckShared(const pb::DataConfig& data, const TablePlacement& table) {
  const std::vector<const pb::SparseColumn*> features = FeaturesIn(data, table);
  for (const pb::SparseColumn* feature : features) {
    // A raw value is its own key, in whichever feature.
    if (KeySpaceOf(*feature) == KeySpaceOf(*features[0]) || (feature->raw() && features[0]->raw()))
      continue;
    return Mistake(Quote(features[0]->name()), " and ", Quote(feature->name()),
                   " are both looked up in table ", Quote(table.name),
                   ", but one id would get a different row in each. For one row, give one of them "
                   "`share` with the other's name. For different rows, make the table with "
                   "separate=True");
  }
  return OkStatus();
}

}  // namespace

Status CheckDeclaredInputs(Storage& storage, const pb::Job& job, const Placement& placement) {
  OARLOCK_ASSIGN(const std::string text, LoadDeclaredInputs(storage, job.model().program()));
  if (text.empty()) return OkStatus();
  const std::string source = Cat(job.model().program(), "/", kInputsFile);
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || !json["data"].is_object() || !json["shared_tables"].is_array())
    return Mistake(source, " is damaged; save the model again");
  OARLOCK_ASSIGN(WrittenJob written, ParseJobYaml(Json{{"data", json["data"]}}.dump(), source, {}));
  pb::DataConfig& declared = *written.job.mutable_data();
  Normalize(declared);
  OARLOCK_TRY(Annotate(NameFeatures(declared), source));
  pb::Job loaded = job;
  for (const pb::DenseColumn& feature : declared.dense())
    OARLOCK_TRY(CheckFeature(loaded, "data.dense", feature));
  for (const pb::SparseColumn& feature : declared.sparse())
    OARLOCK_TRY(CheckFeature(loaded, "data.sparse", feature));
  if (IsMulticlass(declared) && !IsMulticlass(job.data()))
    return Mistake("the model predicts one of many classes; set data.objective: multiclass");
  if (IsRegression(declared, 0) &&
      std::ranges::count(job.data().objective(), pb::OBJECTIVE_KIND_REGRESSION) == 0) {
    return Mistake(
        "the model is a regression, but the job's labels are binary. Set data.objective: "
        "regression, or set the model's `objective` to None before you save it");
  }
  for (const TablePlacement& table : placement.tables) {
    const Json& shared = json["shared_tables"];
    if (std::find(shared.begin(), shared.end(), Json(table.name)) == shared.end()) continue;
    OARLOCK_TRY(CheckShared(job.data(), table));
  }
  return OkStatus();
}

Status CheckSharesMeet(const pb::DataConfig& data, const Placement& placement) {
  std::map<std::string, std::set<std::string>> tables;  // By feature.
  for (const TablePlacement& table : placement.tables) {
    for (const pb::SparseColumn* feature : FeaturesIn(data, table))
      tables[feature->name()].insert(table.name);
  }
  for (const pb::SparseColumn& feature : data.sparse()) {
    const std::set<std::string>& own = tables[feature.name()];
    const std::set<std::string>& owners = tables[KeySpaceOf(feature)];
    if (own.empty() || owners.empty() || std::ranges::find_first_of(own, owners) != own.end())
      continue;
    return Mistake(Quote(feature.name()), " is to share the rows of ", Quote(feature.share()),
                   ", but the program looks them up in different tables, ", Quote(*own.begin()),
                   " and ", Quote(*owners.begin()), ". Look both up in one, or leave `share` out");
  }
  return OkStatus();
}

}  // namespace oarlock
