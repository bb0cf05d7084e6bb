#include "master/drift.h"

#include <cmath>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "data/files/partitions.h"
#include "master/reject_log.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// A figure has jumped if it is beyond both its margins and chance.
struct Measure {
  double value = 0;
  double noise = 0;  // A standard error, or a bound on it.
  double margin = 0;
  double factor = 1;
  int bad_direction = 0;  // Of a change that counts; 0 for either.
  bool is_share = false;
};
using Measures = std::map<std::string, Measure>;  // By what a warning calls them.

double Share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

Measure AsShare(double share, int64_t rows, Measure limits) {
  // The added count keeps a share of 0 or 1 from looking certain.
  const auto count = static_cast<double>(rows);
  limits.value = share;
  limits.noise = std::sqrt((share * (1 - share) + 1 / count) / count);
  limits.is_share = true;
  return limits;
}

double MeanLabel(const pb::Survey& survey, int label) {
  return survey.label_sums(label) /
         static_cast<double>(std::max<int64_t>(LabelledRows(survey, label), 1));
}

void AddLabelMeasures(const pb::DataConfig& data, const pb::Survey& survey, int label,
                      Measures& measures) {
  const std::string of = OfLabel(data, label);
  const double mean = MeanLabel(survey, label);
  const pb::Figures& figures = FiguresOf(survey, label);
  const int64_t rows = LabelledRows(survey, label);
  if (label < survey.unlabelled_rows_size()) {
    measures["the share of missing labels" + of] =
        AsShare(Share(survey.rows() - rows, survey.rows()), survey.rows(), {.margin = 0.1});
  }
  if (rows == 0) return;
  const double root = std::sqrt(static_cast<double>(rows));
  if (IsRegression(data, label)) {
    if (!figures.has_rmse()) return;
    measures["the mean label" + of] = {mean, figures.rmse() / root, figures.rmse() / 2};
    measures["the RMSE" + of] = {figures.rmse(), figures.rmse() / root, 0, 1.25, 1};
    return;
  }
  measures["the label rate" + of] = AsShare(mean, rows, {.factor = 1.5});
  if (figures.has_logloss())
    measures[IsMulticlass(data) ? "the log loss" : "the log loss" + of] = {
        figures.logloss(), std::sqrt(figures.logloss()) / root, 0, 1.25, 1};
  if (figures.has_auc())
    measures["the AUC" + of] = {figures.auc(), 0.3 / root / std::sqrt(mean * (1 - mean)), 0.05, 1,
                                -1};
}

Measures MeasuresOf(const pb::DataConfig& data, const pb::DataPartition& partition) {
  Measures measures;
  if (partition.rows() > 0) {
    measures["the share of rejected rows"] =
        AsShare(Share(partition.rows_rejected(), partition.rows()), partition.rows(),
                {.margin = 0.001, .factor = 2, .bad_direction = 1});
  }
  const pb::Survey& survey = partition.survey();
  if (survey.rows() == 0) return measures;
  for (int label = 0; label < std::min(PredictedCount(data), survey.label_sums_size()); ++label)
    AddLabelMeasures(data, survey, label, measures);
  for (const pb::Survey::Feature& feature : survey.features()) {
    measures["the missing rate of " + Quote(feature.name())] =
        AsShare(Share(feature.missing_rows(), survey.rows()), survey.rows(), {.margin = 0.1});
    if (feature.keys() == 0 || survey.figures().empty()) continue;
    measures["the new-key rate of " + Quote(feature.name())] =
        AsShare(Share(feature.new_keys(), feature.keys()), survey.rows(),
                {.margin = 0.2, .bad_direction = 1});
  }
  return measures;
}

bool HasJumped(const Measure& usual, const Measure& now) {
  constexpr double kStandardErrors = 4;
  const double change = now.value - usual.value;
  const auto [low, high] = std::minmax(usual.value, now.value);
  // Shares are compared as odds, so that a rate near 1 counts as one near 0 does.
  const bool is_apart =
      now.is_share ? high * (1 - low) > low * (1 - high) * now.factor : high > low * now.factor;
  // A column that is empty throughout is news, however sparse it was.
  const double margin = now.is_share && now.value == 1 ? 0 : now.margin;
  return change * now.bad_direction >= 0 && (now.factor == 1 || is_apart) &&
         std::abs(change) > std::max(margin, kStandardErrors * std::hypot(usual.noise, now.noise));
}

std::string TextOf(const Measure& measure) {
  return measure.is_share ? absl::StrFormat("%.3g%%", 100 * measure.value)
                          : absl::StrFormat("%.4g", measure.value);
}

}  // namespace

std::vector<pb::DataPartition> RecentPartitions(const pb::Manifest& manifest, int skipped,
                                                LateFiles late) {
  std::vector<pb::DataPartition> recent;
  int count = 0;
  for (const auto* list : {&manifest.data_partitions(), &manifest.parent().partitions()}) {
    for (auto each = list->rbegin(); each != list->rend() && count < kComparedPartitions; ++each) {
      if (skipped-- > 0) continue;
      recent.insert(recent.begin(), *each);
      if (late == LateFiles::kCounted || !each->is_late()) ++count;
    }
  }
  return recent;
}

int64_t RepeatedRows(const pb::DataPartition& partition, const pb::DataPartition& earlier) {
  if (partition.fingerprint() == earlier.fingerprint()) return partition.rows();
  absl::flat_hash_set<uint64_t> known;
  for (const pb::TrainedFile& file : earlier.files()) known.insert(file.fingerprint());
  int64_t rows = 0;
  for (const pb::TrainedFile& file : partition.files())
    rows += known.contains(file.fingerprint()) ? file.rows() : 0;
  return rows;
}

std::string OfLabel(const pb::DataConfig& data, int label) {
  if (IsMulticlass(data)) return " of class " + Quote(data.classes(label));
  return LabelCount(data) > 1 ? " of " + Quote(data.label(label)) : "";
}

int64_t LabelledRows(const pb::Survey& survey, int label) {
  return survey.rows() -
         (label < survey.unlabelled_rows_size() ? survey.unlabelled_rows(label) : 0);
}

const pb::Figures& FiguresOf(const pb::Survey& survey, int label) {
  return label < survey.figures_size() ? survey.figures(label) : pb::Figures::default_instance();
}

Status MergeSurvey(const pb::Survey& part, pb::Survey& sum) {
  if (sum.features().empty()) {
    sum = part;
    return OkStatus();
  }
  if (part.features_size() != sum.features_size() ||
      part.label_sums_size() != sum.label_sums_size() ||
      part.unlabelled_rows_size() != sum.unlabelled_rows_size())
    return Error(StatusCode::kInternal, "the trainers surveyed different features");
  sum.set_rows(sum.rows() + part.rows());
  for (int i = 0; i < part.label_sums_size(); ++i)
    sum.set_label_sums(i, sum.label_sums(i) + part.label_sums(i));
  for (int i = 0; i < part.unlabelled_rows_size(); ++i)
    sum.set_unlabelled_rows(i, sum.unlabelled_rows(i) + part.unlabelled_rows(i));
  for (int i = 0; i < part.features_size(); ++i) {
    pb::Survey::Feature& feature = *sum.mutable_features(i);
    feature.set_missing_rows(feature.missing_rows() + part.features(i).missing_rows());
    feature.set_keys(feature.keys() + part.features(i).keys());
    feature.set_new_keys(feature.new_keys() + part.features(i).new_keys());
  }
  return OkStatus();
}

std::vector<std::string> DriftWarnings(const pb::Manifest& manifest) {
  const pb::DataConfig& data = manifest.job().data();
  const pb::DataPartition& partition = CurrentPartition(manifest);
  const pb::Survey& survey = partition.survey();
  std::vector<std::string> texts;
  const auto add = [&](const auto&... parts) {
    texts.push_back(Cat("partition ", Escape(partition.name()), ": ", parts...));
  };
  if (partition.rows() == 0) add("it has no rows to train");
  for (int label = 0; label < survey.label_sums_size(); ++label) {
    const double mean = MeanLabel(survey, label);
    const int64_t rows = LabelledRows(survey, label);
    if (rows > 1 && !IsRegression(data, label) &&
        (mean == 1 || (mean == 0 && IsBinary(data, label))))
      add("every label", OfLabel(data, label), " is ", mean, " in the ", Count(rows, "row"),
          " surveyed");
  }
  std::map<std::string, std::vector<Measure>> history;
  for (const pb::DataPartition& earlier : RecentPartitions(manifest, /*skipped=*/1)) {
    for (const auto& [name, measure] : MeasuresOf(data, earlier)) history[name].push_back(measure);
    const int64_t repeated = RepeatedRows(partition, earlier);
    if (repeated == 0) continue;
    add(repeated == partition.rows() ? "it has"
                                     : Cat("files with ", Count(repeated, "row"), " have"),
        " the same rows as ", Escape(earlier.name()));
  }
  for (const auto& [name, now] : MeasuresOf(data, partition)) {
    std::vector<Measure>& earlier = history[name];
    if (earlier.empty()) continue;
    // One odd partition must not make the next, which is as usual, look odd.
    std::ranges::sort(earlier, {}, &Measure::value);
    const Measure& median = earlier[earlier.size() / 2];
    if (HasJumped(median, now) && HasJumped(earlier[(earlier.size() - 1) / 2], now))
      add(name, " is ", TextOf(now), ", and was ", TextOf(median), " before");
  }
  return texts;
}

void NoteDrift(pb::Manifest& manifest) {
  const std::vector<std::string> warnings = DriftWarnings(manifest);
  manifest.mutable_data_partitions()->rbegin()->mutable_warnings()->Assign(warnings.begin(),
                                                                           warnings.end());
}

void NotePartitionFiles(pb::Manifest& manifest) {
  if (manifest.data_partitions().empty()) return;
  pb::DataPartition& partition = *manifest.mutable_data_partitions()->rbegin();
  partition.clear_rows();
  partition.clear_fingerprint();
  partition.clear_files();
  for (const pb::DataFile& file : manifest.files()) {
    partition.set_rows(partition.rows() + file.rows());
    partition.set_fingerprint(WithFile(partition.fingerprint(), file));
    *partition.add_files() = RecordOf(partition.entry(), file);
  }
  NoteDrift(manifest);
}

void NotePartitionEnd(pb::Manifest& manifest) {
  if (manifest.data_partitions().empty()) return;
  pb::DataPartition& partition = *manifest.mutable_data_partitions()->rbegin();
  partition.set_end_step(manifest.progress().step());
  partition.set_rows_rejected(RowsRejected(manifest.files()));
  NoteDrift(manifest);
}

nlohmann::ordered_json ToJson(const pb::DataConfig& data, const pb::DataPartition& partition) {
  using Json = nlohmann::ordered_json;
  const pb::Survey& survey = partition.survey();
  const bool is_trained = partition.end_step() > 0;
  const auto if_set = [](bool is_set, auto value) { return is_set ? Json(value) : Json(); };
  const auto of_label = [&](int label) -> Json {
    const pb::Figures& figures = FiguresOf(survey, label);
    const bool has_rate = LabelledRows(survey, label) > 0 && !IsMulticlass(data);
    return {{"label_rate", has_rate ? Json(MeanLabel(survey, label)) : Json()},
            {"logloss", if_set(figures.has_logloss(), figures.logloss())},
            {"auc", if_set(figures.has_auc(), figures.auc())},
            {"rmse", if_set(figures.has_rmse(), figures.rmse())}};
  };
  Json json = {{"name", partition.name()},
               {"entry", partition.entry()},
               {"first_step", partition.first_step()},
               {"end_step", if_set(is_trained, partition.end_step())},
               {"rows", partition.rows()},
               {"rows_rejected", if_set(is_trained, partition.rows_rejected())},
               {"rows_surveyed", survey.rows()}};
  json.update(of_label(0));
  if (const pb::Figures& figures = FiguresOf(survey, 0); IsMulticlass(data)) {
    json["accuracy"] = if_set(figures.has_accuracy(), figures.accuracy());
    for (int i = 0; i < survey.label_sums_size(); ++i)
      json["class_rates"][data.classes(i)] = MeanLabel(survey, i);
  }
  for (int label = 0; label < data.label_size() && data.label_size() > 1; ++label)
    json["labels"][data.label(label)] = of_label(label);
  json["features"] = Json::object();
  for (const pb::Survey::Feature& feature : survey.features()) {
    json["features"][feature.name()] = {
        {"missing_rate", Share(feature.missing_rows(), survey.rows())},
        {"new_key_rate", if_set(feature.keys() > 0, Share(feature.new_keys(), feature.keys()))}};
  }
  json["warnings"] = std::vector(partition.warnings().begin(), partition.warnings().end());
  return json;
}

}  // namespace oarlock
