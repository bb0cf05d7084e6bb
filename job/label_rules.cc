#include "job/label_rules.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "data/features/label.h"
#include "data/formats/columns.h"
#include "job/job_files.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Classes = std::set<std::string, std::less<>>;

Status CheckNames(const pb::DataConfig& data) {
  for (const std::string& label : LabelNames(data)) {
    if (label.empty()) {
      return Mistake("data.label is required: the column to predict. (The files are read as ",
                     data.format(), "; for another layout, such as Criteo's, set data.format.)");
    }
    if (std::ranges::count(data.label(), label) > 1)
      return Mistake("data.label lists ", Quote(label), " twice");
    if (label == data.weight()) return Mistake("data.weight is the label, ", Quote(label));
  }
  return OkStatus();
}

Status CompleteObjectives(pb::DataConfig& data) {
  auto& objectives = *data.mutable_objective();
  if (objectives.size() > 1 && objectives.size() != LabelCount(data))
    return Mistake("data.objective must be one for all labels, or one for each");
  WriteOutDefault(data, *FindKey(*pb::DataConfig::descriptor(), "objective"));
  objectives.Resize(LabelCount(data), int{objectives[0]});
  if (objectives.size() > 1 && std::ranges::count(objectives, pb::OBJECTIVE_KIND_MULTICLASS) > 0)
    return Mistake("data.objective: multiclass is for a job with one label");
  const auto binaries = std::ranges::count(objectives, pb::OBJECTIVE_KIND_BINARY);
  const char* other = IsMulticlass(data) ? "data.objective: multiclass" : "a regression";
  if (binaries < objectives.size() && data.has_negative_rate())
    return Mistake("data.negative_rate is not for ", other);
  if (binaries > 0 || data.positive().empty()) return OkStatus();
  return Mistake("data.positive is not for ", other);
}

Status CheckClasses(const pb::DataConfig& data) {
  if (data.classes().empty()) return OkStatus();
  if (!IsMulticlass(data)) return Mistake("data.classes needs data.objective: multiclass");
  KeyEncoder keys = KeyEncoder::OfDecoded(data);
  Classes seen;
  for (const std::string& each : data.classes()) {
    const std::string_view text = ClassText(each, keys).value_or(each);
    if (text.empty()) return Mistake("data.classes has an empty value");
    if (!seen.emplace(text).second) return Mistake("data.classes lists ", Quote(text), " twice");
  }
  return seen.size() > 1 ? OkStatus() : Mistake("data.classes needs at least two values");
}

Status CompletePartialLabels(bool is_resumed, pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  const bool can_be_partial = LabelCount(data) > 1 && !job.model().has_program();
  // A resumed job's program is as it was built.
  if (!data.has_partial_labels() && can_be_partial && !is_resumed) data.set_partial_labels(true);
  if (can_be_partial || !data.partial_labels()) return OkStatus();
  return Mistake("data.partial_labels needs a built-in model, and several labels");
}

double EvenShare(const pb::DataConfig& data) {
  return 1.0 / (IsMulticlass(data) ? data.classes_size() : 2);
}

// How many of the first outputs go on from the parent's. With the same shape, all do.
int SharedOutputs(const pb::DataConfig& parent, const pb::DataConfig& data) {
  if (PredictedCount(data) == PredictedCount(parent) &&
      std::ranges::equal(data.objective(), parent.objective()))
    return PredictedCount(data);
  if (IsMulticlass(data)) return 0;
  const std::vector<std::string> names = LabelNames(data);
  const std::vector<std::string> before = LabelNames(parent);
  int shared = 0;
  while (shared < std::min(LabelCount(data), LabelCount(parent)) &&
         names[shared] == before[shared] &&
         ObjectiveOf(data, shared) == ObjectiveOf(parent, shared))
    ++shared;
  return shared;
}

// What the rows must still decide is left open, as a whole.
void InheritUnits(const pb::DataConfig& parent, pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  if (job.model().has_program()) return;
  if (data.has_weight() && data.weight() == parent.weight() && !data.has_weight_unit())
    data.set_weight_unit(parent.weight_unit());
  if (SharedOutputs(parent, data) == PredictedCount(data)) InheritMoments(parent, job);
}

Status CheckMoments(const pb::Job& job) {
  const pb::DataConfig& data = job.data();
  if (job.model().has_program() && data.has_weight_unit())
    return Mistake("data.weight_unit is for the built-in models");
  if (data.label_mean().empty() && data.label_stddev().empty()) return OkStatus();
  if (job.model().has_program())
    return Mistake("data.label_mean and data.label_stddev are for the built-in models");
  if (data.label_mean_size() == PredictedCount(data) &&
      data.label_stddev_size() == PredictedCount(data))
    return OkStatus();
  return Mistake("data.label_mean and data.label_stddev must each have one number for each label, ",
                 "or for each of data.classes; or leave both out, to have them fitted");
}

Status AddClassesOf(Storage& storage, const std::string& path, const pb::DataConfig& data,
                    Classes& classes) {
  const size_t most = Declared(*FindKey(*pb::DataConfig::descriptor(), "classes")).most_items();
  OARLOCK_ASSIGN(const Layout layout, FindLayout(storage, path, data, Labels::kRequired));
  if (layout.positions.empty()) return OkStatus();
  const int cell = CellsOfWanted(data, layout).at(data.label(0));
  OARLOCK_ASSIGN(const auto source, OpenRecords(storage, path, layout));
  const std::unique_ptr<CellReader> reader = layout.format->NewCellReader(layout);
  KeyEncoder keys(data, layout);
  for (Cells cells;;) {
    OARLOCK_ASSIGN(const std::optional<Record> record, source->Next());
    if (!record) return OkStatus();
    if (!reader->Read(record->text, cells, CellReader::NoRow).empty() || cells.count(cell) != 1)
      continue;
    const std::string_view text = keys.Canonical(cells.value(cell, 0)).value_or("");
    // Files that were joined end to end repeat their header.
    if (text.empty() || classes.contains(text) || NameKey(text) == data.label(0)) continue;
    classes.emplace(text);
    if (classes.size() > most) {
      return Mistake("the label ", Quote(data.label(0)), " has more than ", WithCommas(most),
                     " classes. If it is a quantity, set data.objective: regression");
    }
  }
}

}  // namespace

Status CompleteLabels(const FormatTraits& format, const StoredJob* stored, pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  if (data.label().empty() && !format.label.empty())
    data.add_label(format.columns.empty() ? format.label : data.columns(0));
  OARLOCK_TRY(CheckNames(data));
  OARLOCK_TRY(CompleteObjectives(data));
  const bool starts_anew =
      Resets(job.train(), pb::RESET_WEIGHTS) ||
      (Resets(job.train(), pb::RESET_DENSE) && Resets(job.train(), pb::RESET_TABLES));
  if (stored != nullptr && IsMulticlass(data) && data.classes().empty() &&
      (stored->is_resumed || !starts_anew))
    *data.mutable_classes() = stored->job.data().classes();
  OARLOCK_TRY(CheckClasses(data));
  if (stored != nullptr && !stored->is_resumed) InheritUnits(stored->job.data(), job);
  OARLOCK_TRY(CheckMoments(job));
  return CompletePartialLabels(stored != nullptr && stored->is_resumed, job);
}

void InheritMoments(const pb::DataConfig& parent, pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  if (job.model().has_program() || !data.label_mean().empty() ||
      Resets(job.train(), pb::RESET_WEIGHTS) || Resets(job.train(), pb::RESET_DENSE))
    return;
  const bool has_moments = !parent.label_mean().empty();
  const int shared = SharedOutputs(parent, data);
  for (int i = 0; i < shared; ++i) {
    const double neutral = IsRegression(data, i) ? 0 : EvenShare(data);
    data.add_label_mean(has_moments ? parent.label_mean(i) : neutral);
    data.add_label_stddev(has_moments ? parent.label_stddev(i) : 1);
  }
}

void StartAtEvenOdds(pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  if (job.model().has_program() || !data.label_mean().empty() ||
      std::ranges::count(data.objective(), pb::OBJECTIVE_KIND_REGRESSION) > 0)
    return;
  data.mutable_label_mean()->Resize(PredictedCount(data), EvenShare(data));
  data.mutable_label_stddev()->Resize(PredictedCount(data), 1);
}

Status FindClasses(Storage& storage, const JobContext& context, pb::DataConfig& data) {
  if (!IsMulticlass(data) || !data.classes().empty()) return OkStatus();
  OARLOCK_ASSIGN(const Paths files, JobFiles(data, context.job_dir).First());
  Classes found;
  for (const std::string& path : files) OARLOCK_TRY(AddClassesOf(storage, path, data, found));
  if (found.size() < 2) {
    return Mistake("the label ", Quote(data.label(0)),
                   " has fewer than two classes in the training ",
                   "files. If others come later, list them all in data.classes");
  }
  std::vector<std::string> classes(found.begin(), found.end());
  // Numbers come first, by their size.
  std::ranges::sort(classes, {}, [](const std::string& text) {
    const Number number = ParseNumber(text, Decimal::kPoint);
    return std::tuple(number.kind != Number::kFinite, number.value, text);
  });
  data.mutable_classes()->Assign(classes.begin(), classes.end());
  return OkStatus();
}

}  // namespace oarlock
