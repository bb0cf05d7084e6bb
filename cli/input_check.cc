#include "cli/input_check.h"

#include <cmath>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "inference/known_values.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr const char* kColdStartAdvice = "to score such rows on purpose, give --cold-start";

std::string Percent(double share) { return absl::StrFormat("%.0f%%", 100 * share); }

}  // namespace

void InputCheck::Tally::Add(const ScoredBatch& scored, const Layout& layout) {
  rows += static_cast<int64_t>(scored.records());
  bad_rows += std::ssize(scored.batch.bad_rows);
  if (!scored.batch.bad_rows.empty()) {
    const BadRow& row = scored.batch.bad_rows.back();
    example = Cat(row.origin.line, ": ", row.reason);
  }
  names_columns |= !layout.format->traits().has_schema;
  coverage.Merge(scored.coverage);
}

void InputCheck::Tally::Merge(const Tally& other, const std::string& path) {
  rows += other.rows;
  bad_rows += other.bad_rows;
  if (other.bad_rows > 0) example = Cat(path, ":", other.example);
  names_columns |= other.names_columns;
  coverage.Merge(other.coverage);
}

bool InputCheck::WantsCoverage() const {
  constexpr double kLeastCountedRows = 16384;
  // It keeps worse rows to come from making End read the input again.
  constexpr double kMargin = 4;
  if (settings_.cold_start) return false;
  const pb::Export& model = *predictor_->origin();
  const pb::Coverage& of_file = file_.coverage.counts;
  if (of_file.rows() == 0 || (file_.names_columns && LacksEveryFeature(model.recipe(), of_file)))
    return true;
  const pb::Coverage& counts = so_far_.coverage.counts;
  return counts.rows() < kLeastCountedRows ||
         !KnowsEnoughFor(model, counts, static_cast<double>(so_far_.good_rows()), kMargin);
}

void InputCheck::Add(const ScoredBatch& scored, const Layout& layout) {
  file_.Add(scored, layout);
  so_far_.Add(scored, layout);
}

Status InputCheck::EndFile(const FileShare& share) {
  const Tally own = std::exchange(file_, {});
  input_.Merge(own, share.path);
  const int64_t bytes = share.end - share.begin;
  Status verdict =
      JudgeFile(share.path, own, static_cast<double>(bytes) / static_cast<double>(share.bytes));
  if (verdict.ok() || bytes == share.bytes) return verdict;
  OARLOCK_ASSIGN(const Tally whole, TallyOf(share.path, INT64_MAX));
  return JudgeFile(share.path, whole, 1);
}

Status InputCheck::End() {
  const pb::Coverage& counts = input_.coverage.counts;
  const auto good_rows = static_cast<double>(input_.good_rows());
  const bool is_counted_enough = settings_.cold_start || counts.rows() == good_rows ||
                                 KnowsEnoughFor(*predictor_->origin(), counts, good_rows, 1);
  Status verdict = JudgeInput(input_);
  if (is_counted_enough &&
      (!settings_.is_sharded || (verdict.ok() && good_rows >= kLeastJudgedRows)))
    return verdict;
  if (settings_.is_sharded && JudgeTotal(input_).ok()) {
    OARLOCK_ASSIGN(const Tally sample, SampleOfInput());
    if (JudgeTotal(sample).ok()) return JudgeInput(sample);
  }
  OARLOCK_ASSIGN(const Tally whole, WholeInput());
  return JudgeInput(whole);
}

StatusOr<bool> InputCheck::HasRows() const {
  if (input_.rows > 0 || !settings_.is_sharded) return input_.rows > 0;
  for (const std::string& path : settings_.paths) {
    OARLOCK_ASSIGN(const Tally tally, TallyOf(path, 1));
    if (tally.rows > 0) return true;
  }
  return false;
}

Status InputCheck::JudgeFile(const std::string& path, const Tally& tally, double part) const {
  // A few rows of a sparse format may well have no feature.
  constexpr double kLeastRows = 100;
  const auto in_whole = [&](int64_t count) {
    return static_cast<int64_t>(std::llround(static_cast<double>(count) / part));
  };
  const Status within_limit =
      settings_.limit.Check(path, in_whole(tally.rows), in_whole(tally.bad_rows), tally.example);
  if (!within_limit.ok())
    return Mistake(Message(within_limit), ". Mend the rows, or allow more with --max-bad-rows");
  const pb::Coverage& counts = tally.coverage.counts;
  if (!settings_.cold_start && tally.names_columns && counts.rows() >= kLeastRows * part &&
      LacksEveryFeature(predictor_->origin()->recipe(), counts)) {
    return LacksFeatures(path);
  }
  return OkStatus();
}

Status InputCheck::JudgeTotal(const Tally& tally) const {
  if (!settings_.limits_total || settings_.limit.Check("", tally.rows, tally.bad_rows, "").ok())
    return OkStatus();
  return Mistake("the files together have ", Count(tally.bad_rows, "bad row"), " in ",
                 WithCommas(tally.rows), ", which is more than data.max_bad_rows (auto) allows. ",
                 "One is ", tally.example, ". Mend the rows, or allow more with --max-bad-rows");
}

Status InputCheck::JudgeInput(const Tally& tally) const {
  if (tally.rows > 0 && tally.bad_rows == tally.rows)
    return Mistake("every row is bad, so there is nothing to score. One is ", tally.example);
  OARLOCK_TRY(JudgeTotal(tally));
  if (settings_.cold_start) return OkStatus();
  const pb::Export& model = *predictor_->origin();
  const pb::Coverage& counts = tally.coverage.counts;
  if (tally.names_columns && LacksEveryFeature(model.recipe(), counts))
    return LacksFeatures(settings_.paths.size() == 1 ? settings_.paths[0] : "the files");
  if (!HasKeyCoverage(model) && model.step() > 0 && KnowsNoFeature(counts)) {
    return Mistake("the model knows under 2% of the values of each of its features, such as ",
                   Quote(*InputColumns(model.recipe())[0].name),
                   ", so the rows would all get about the same score. Check that the columns are ",
                   "filled and spelled as in training; ", kColdStartAdvice);
  }
  return JudgeFeatures(tally.coverage);
}

Status InputCheck::JudgeFeatures(const CoverageTally& coverage) const {
  constexpr size_t kMostNamed = 5;
  const pb::Export& model = *predictor_->origin();
  std::vector<std::string> faults;
  for (const UnknownFeature& feature : FindUnknownFeatures(model, coverage)) {
    bool is_exempt = false;
    for (const std::string& column : ColumnsOfSparse(model.recipe(), feature.name)) {
      OARLOCK_ASSIGN(const bool is_new_daily, IsNewEveryDay(column));
      is_exempt |= is_new_daily;
    }
    if (is_exempt) continue;
    if (faults.size() == kMostNamed) {
      faults.emplace_back("and there are more");
      break;
    }
    faults.push_back(Cat("feature ", Quote(feature.name), " was ",
                         Percent(feature.known_in_training), " known in training, and here it is ",
                         Percent(feature.missing_share), " missing and ",
                         Percent(1 - feature.missing_share - feature.known), " new"));
  }
  if (faults.empty()) return OkStatus();
  return Mistake(
      "the model does not know these ", Count(static_cast<int64_t>(coverage.counts.rows()), "row"),
      ": ", absl::StrJoin(faults, "; "),
      ". Check that the values are there, and spelled as in training; ", kColdStartAdvice);
}

StatusOr<bool> InputCheck::IsNewEveryDay(const std::string& column) const {
  const auto is_of_a_folder = [&](const std::string& path) { return IsFolderColumn(column, path); };
  if (std::ranges::all_of(settings_.paths, is_of_a_folder)) return true;
  std::vector<std::string> cells;
  const auto take = [&](const ScoredBatch& scored, const Layout& /*layout*/) {
    const std::vector<bool> good = scored.AreGood();
    for (size_t i = 0; i < good.size(); ++i) {
      if (good[i]) cells.push_back(scored.kept[0][i]);
    }
    return cells.empty();
  };
  for (size_t i = 0; i < settings_.paths.size() && cells.empty(); ++i)
    OARLOCK_TRY(Scan(settings_.paths[i], {column}, take));
  return HoldsDates(column, cells);
}

Status InputCheck::LacksFeatures(const std::string& what) const {
  return Mistake("no row of ", what, " has any of the model's features, such as ",
                 Quote(*InputColumns(predictor_->origin()->recipe())[0].name),
                 ", so all would get the same score. Check the names of the columns; ",
                 kColdStartAdvice);
}

Status InputCheck::Scan(const std::string& path, const std::vector<std::string>& kept,
                        absl::FunctionRef<bool(const ScoredBatch&, const Layout&)> take) const {
  OARLOCK_ASSIGN(const std::vector<FileShare> whole, ShareOfFiles(*storage_, {path}, 0, 1));
  OARLOCK_ASSIGN(
      const KeptLayout layout,
      FindKeptLayout(*storage_, path, predictor_->origin()->recipe(), settings_.labels, kept));
  OARLOCK_ASSIGN(ShareReader reader, ShareReader::Open(*storage_, whole[0], layout.layout));
  FileScorer scorer(predictor_, pool_, path, std::move(reader), layout, kept);
  scorer.set_counts_coverage(!settings_.cold_start);
  while (true) {
    OARLOCK_ASSIGN(const ScoredBatch* const scored, scorer.Next());
    if (scored == nullptr || !take(*scored, layout.layout)) return OkStatus();
  }
}

StatusOr<InputCheck::Tally> InputCheck::TallyOf(const std::string& path, int64_t most_rows) const {
  Tally tally;
  OARLOCK_TRY(Scan(path, {}, [&](const ScoredBatch& scored, const Layout& layout) {
    tally.Add(scored, layout);
    return tally.rows < most_rows;
  }));
  return tally;
}

StatusOr<InputCheck::Tally> InputCheck::SampleOfInput() const {
  constexpr int64_t kMostFiles = 256;
  constexpr int64_t kMostRows = 4'000'000;
  const int64_t all = std::ssize(settings_.paths);
  const int64_t files = std::min(all, kMostFiles);
  Tally sample;
  for (int64_t i = 0; i < files; ++i) {
    const std::string& path = settings_.paths[i * all / files];
    OARLOCK_ASSIGN(const Tally tally, TallyOf(path, (kMostRows - sample.rows) / (files - i)));
    sample.Merge(tally, path);
  }
  return sample;
}

StatusOr<InputCheck::Tally> InputCheck::WholeInput() const {
  Tally whole;
  for (const std::string& path : settings_.paths) {
    OARLOCK_ASSIGN(const Tally tally, TallyOf(path, INT64_MAX));
    whole.Merge(tally, path);
  }
  return whole;
}

}  // namespace oarlock
