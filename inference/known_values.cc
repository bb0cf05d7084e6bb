#include "inference/known_values.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>

#include "data/features/keys.h"
#include "data/formats/columns.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr double kMostlyKnown = 0.8;
constexpr double kHardlyKnown = 0.02;

std::vector<std::string> FeatureNames(const pb::DataConfig& data) {
  std::vector<std::string> names;
  for (const pb::DenseColumn& feature : data.dense()) names.push_back(feature.name());
  for (const pb::SparseColumn& feature : data.sparse()) names.push_back(feature.name());
  return names;
}

pb::FeatureCoverage SharesOf(const pb::Coverage& counts, int index) {
  pb::FeatureCoverage shares;
  shares.set_missing_share(counts.missing_rows(index) / counts.rows());
  if (counts.keys(index) > 0) shares.set_new_share(counts.new_keys(index) / counts.keys(index));
  return shares;
}

double KnownShare(const pb::FeatureCoverage& shares) {
  return (1 - shares.missing_share()) * (1 - shares.new_share());
}

// For each feature of the recipe, its stored coverage. Null unless it was mostly known then, and is
// not new every day.
std::vector<const pb::FeatureCoverage*> JudgedFeatures(const pb::Export& model) {
  std::map<std::string_view, const pb::FeatureCoverage*> stored;
  for (const pb::FeatureCoverage& feature : model.coverage()) {
    if (!feature.is_new_daily() && KnownShare(feature) > kMostlyKnown)
      stored[feature.name()] = &feature;
  }
  std::vector<const pb::FeatureCoverage*> judged;
  for (const std::string& name : FeatureNames(model.recipe())) judged.push_back(stored[name]);
  return judged;
}

// A survey sees a partition as a model that is served on the next day does. One such partition may
// be the day on which the keys changed their spelling, so it takes two.
bool WasNewInEachPartition(const pb::Manifest& manifest, const std::string& name) {
  constexpr int kPartitions = 2;
  constexpr int64_t kNewInTen = 9;
  int found = 0;
  for (const auto* list : {&manifest.data_partitions(), &manifest.parent().partitions()}) {
    for (int i = list->size() - 1; i >= 0; --i) {
      const pb::Survey& survey = list->Get(i).survey();
      if (survey.figures().empty()) continue;  // The model was untrained.
      for (const pb::Survey::Feature& feature : survey.features()) {
        if (feature.name() != name || feature.keys() == 0) continue;
        if (feature.new_keys() * 10 < feature.keys() * kNewInTen) return false;
        if (++found == kPartitions) return true;
      }
    }
  }
  return false;
}

// As in a short run of a log that is sorted by user, whose few users happen to be new.
bool ChanceExplains(const pb::FeatureCoverage& trained, const pb::FeatureCoverage& now, double rows,
                    size_t distinct_new_keys) {
  constexpr double kMostRows = 10'000;
  constexpr double kLeastChance = 1e-5;
  return rows < kMostRows && now.missing_share() < 0.5 &&
         std::pow(trained.new_share(), distinct_new_keys) > kLeastChance;
}

// It may go on with a time of day.
bool IsDate(std::string_view text) {
  const auto is_digit = [](char c) { return absl::ascii_isdigit(c); };
  std::string date(text.substr(0, text.find_first_of("T _")));
  std::ranges::replace_if(date, [](char c) { return c == '/' || c == '.'; }, '-');
  if (std::ranges::all_of(date, is_digit)) {
    // YYYYMMDD, and maybe the hour, minute and second.
    if (date.size() < 8 || date.size() > 14 || date.size() % 2 != 0) return false;
    date = Cat(date.substr(0, 4), "-", date.substr(4, 2), "-", date.substr(6, 2));
  }
  for (const char* format : {"%E4Y-%m-%d", "%E4Y-%m-%d-%H", "%E4Y-%m", "%E4Y-W%V", "%d-%m-%E4Y",
                             "%m-%d-%E4Y", "%d-%b-%E4Y"}) {
    absl::Time time;
    if (!absl::ParseTime(format, date, &time, nullptr)) continue;
    const int64_t year = absl::ToCivilYear(time, absl::UTCTimeZone()).year();
    if (year >= 1970 && year < 2100) return true;
  }
  return false;
}

bool IsNamedForDates(const std::string& column) {
  // eventDate has the words of event_date.
  std::string spaced;
  for (const char c : column) {
    if (absl::ascii_isupper(c) && !spaced.empty() && absl::ascii_islower(spaced.back()))
      spaced += ' ';
    spaced += absl::ascii_isalpha(c) ? c : ' ';
  }
  const std::vector<std::string> words = absl::StrSplit(FoldCase(spaced), ' ');
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  const auto of_dates = {"date", "datetime", "day",       "ds",  "dt",   "hour", "month",
                         "time", "ts",       "timestamp", "ymd", "week", "year"};
  // day_of_week comes round again.
  return std::ranges::any_of(of_dates, has) && !has("of");
}

}  // namespace

std::vector<pb::FeatureCoverage> CoverageOf(const pb::Manifest& manifest) {
  const pb::DataConfig& data = manifest.job().data();
  const pb::Coverage& counts = manifest.progress().coverage();
  const std::vector<std::string> names = FeatureNames(data);
  const int size = static_cast<int>(names.size());
  std::vector<pb::FeatureCoverage> features;
  if (counts.rows() <= 0 || counts.missing_rows_size() != size || counts.keys_size() != size ||
      counts.new_keys_size() != size) {
    return features;
  }
  const auto is_of_a_folder = [&](const std::string& column) {
    return !manifest.files().empty() && IsFolderColumn(column, manifest.files(0).path());
  };
  for (int i = 0; i < size; ++i) {
    pb::FeatureCoverage& feature = features.emplace_back(SharesOf(counts, i));
    feature.set_name(names[i]);
    feature.set_is_new_daily(std::ranges::any_of(ColumnsOfSparse(data, names[i]), is_of_a_folder) ||
                             WasNewInEachPartition(manifest, names[i]));
  }
  return features;
}

std::vector<UnknownFeature> FindUnknownFeatures(const pb::Export& model,
                                                const CoverageTally& tally) {
  std::vector<UnknownFeature> unknown;
  const double rows = tally.counts.rows();
  if (rows < kLeastJudgedRows) return unknown;
  const std::vector<const pb::FeatureCoverage*> judged = JudgedFeatures(model);
  for (int i = 0; i < std::ssize(judged); ++i) {
    const pb::FeatureCoverage* trained = judged[i];
    if (trained == nullptr) continue;
    pb::FeatureCoverage now = SharesOf(tally.counts, i);
    if (!trained->has_new_share()) now.clear_new_share();
    if (KnownShare(now) < kHardlyKnown &&
        !ChanceExplains(*trained, now, rows, tally.new_keys[i].size())) {
      unknown.push_back(
          {trained->name(), KnownShare(*trained), now.missing_share(), KnownShare(now)});
    }
  }
  return unknown;
}

bool LacksEveryFeature(const pb::DataConfig& recipe, const pb::Coverage& counts) {
  int lacking = 0;
  for (int i = 0; i < counts.missing_rows_size(); ++i) {
    const int sparse = i - recipe.dense_size();
    if (sparse >= 0 && !recipe.sparse(sparse).cross().empty()) continue;
    if (counts.missing_rows(i) < counts.rows()) return false;
    ++lacking;
  }
  return lacking > 0 && counts.rows() > 0;
}

bool HasKeyCoverage(const pb::Export& model) {
  const auto has_keys = [&](const pb::FeatureCoverage& feature) {
    return feature.missing_share() < 1 && FindSparse(model.recipe(), feature.name()) >= 0;
  };
  return std::ranges::any_of(model.coverage(), &pb::FeatureCoverage::has_new_share) ||
         (!model.coverage().empty() && std::ranges::none_of(model.coverage(), has_keys));
}

bool KnowsEnoughFor(const pb::Export& model, const pb::Coverage& counts, double rows,
                    double margin) {
  if (counts.rows() <= 0) return false;
  const double least = margin * kHardlyKnown * rows / counts.rows();
  const std::vector<const pb::FeatureCoverage*> judged = JudgedFeatures(model);
  bool knows_one = false;
  for (int i = 0; i < std::ssize(judged); ++i) {
    pb::FeatureCoverage now = SharesOf(counts, i);
    knows_one |= KnownShare(now) >= least;
    if (judged[i] == nullptr) continue;
    if (!judged[i]->has_new_share()) now.clear_new_share();
    if (KnownShare(now) < least) return false;
  }
  return knows_one || HasKeyCoverage(model);
}

bool KnowsNoFeature(const pb::Coverage& counts) {
  if (counts.rows() < kLeastJudgedRows) return false;
  for (int i = 0; i < counts.missing_rows_size(); ++i) {
    if (KnownShare(SharesOf(counts, i)) >= kHardlyKnown) return false;
  }
  return true;
}

std::vector<std::string> ColumnsOfSparse(const pb::DataConfig& recipe, const std::string& name) {
  const int index = FindSparse(recipe, name);
  if (index < 0) return {};
  const pb::SparseColumn& feature = recipe.sparse(index);
  std::vector<std::string> columns;
  if (feature.cross().empty()) columns.push_back(SourceOf(feature));
  for (const std::string& member : feature.cross()) {
    const int own = FindSparse(recipe, member);
    columns.push_back(own < 0 ? member : SourceOf(recipe.sparse(own)));
  }
  if (recipe.join().empty()) return columns;
  const std::vector<std::string> in_files = WantedColumns(recipe, Labels::kIgnored);
  std::erase_if(columns,
                [&](const auto& column) { return std::ranges::count(in_files, column) == 0; });
  return columns;
}

bool IsFolderColumn(const std::string& column, const std::string& path) {
  const std::string folders = FoldCase("/" + path);
  return folders.find(Cat("/", FoldCase(column), "=")) < folders.rfind('/');
}

bool HoldsDates(const std::string& column, std::span<const std::string> cells) {
  const bool is_named = IsNamedForDates(column);
  bool has_date = false;
  for (const std::string& cell : cells) {
    const std::string_view text = CanonicalText(cell);
    if (text.empty()) continue;
    const bool is_number = text.find_first_not_of("0123456789.-/: ") == std::string_view::npos;
    if (!(is_named && is_number) && !IsDate(text)) return false;
    has_date = true;
  }
  return has_date;
}

}  // namespace oarlock
