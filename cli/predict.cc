#include <unistd.h>

#include <absl/strings/numbers.h>

#include "base/any_storage.h"
#include "cli/result_file.h"
#include "cli/scored_files.h"
#include "models/conventions.h"
#include "proto/features.h"
#include "runtime/job_result.h"

namespace oarlock {
namespace {

using Type = ResultColumn::Type;

Status ParseShard(const std::string& text, ScoredFiles::Settings& settings) {
  const size_t slash = text.find('/');
  if (slash != std::string::npos && absl::SimpleAtoi(text.substr(0, slash), &settings.shard) &&
      absl::SimpleAtoi(text.substr(slash + 1), &settings.shards) && settings.shard >= 0 &&
      settings.shard < settings.shards) {
    return OkStatus();
  }
  return Mistake("--shard must be I/N with I from 0 to N-1, such as 0/4, not ", Quote(text));
}

// The prediction has a column for each label, and any other output is one column.
bool IsByLabel(const Predictor& predictor, size_t output) {
  return predictor.outputs()[output].name == kPredictionFetch && predictor.labels().size() > 1;
}

ResultColumns ColumnsOf(const Predictor& predictor, const std::vector<std::string>& kept) {
  const bool is_text =
      EncodingOf(predictor.origin()->recipe().encoding()).value_or(Encoding::kBytes) !=
      Encoding::kBytes;
  ResultColumns columns;
  columns.reserve(kept.size() + predictor.outputs().size());
  for (const std::string& name : kept)
    columns.push_back({name, is_text ? Type::kText : Type::kBytes});
  for (size_t i = 0; i < predictor.outputs().size(); ++i) {
    const TensorInfo& output = predictor.outputs()[i];
    if (IsByLabel(predictor, i)) {
      for (const std::string& label : predictor.labels())
        columns.push_back({Cat(output.name, ".", label)});
      continue;
    }
    Type type = output.type == DataType::kInt64 ? Type::kInteger : Type::kFloat;
    if (output.type == DataType::kFloat64) type = Type::kDouble;
    const auto width = static_cast<size_t>(Product(output.shape, 1));
    columns.push_back({output.name, type, width > 1 ? width : 0});
  }
  return columns;
}

ModelColumns ModelColumnsOf(const pb::DataConfig& recipe) {
  ModelColumns columns{.labels = LabelNames(recipe)};
  for (const InputColumn& column : InputColumns(recipe)) columns.features.push_back(*column.name);
  return columns;
}

// Every `stride`th number.
template <typename Number>
std::vector<Number> Copied(std::span<const Number> numbers, size_t first = 0, size_t stride = 1) {
  std::vector<Number> copy;
  copy.reserve(numbers.size() / stride);
  for (size_t i = first; i < numbers.size(); i += stride) copy.push_back(numbers[i]);
  return copy;
}

ResultRows RowsOf(const Predictor& predictor, ScoredBatch& scored) {
  ResultRows rows{scored.AreGood()};
  for (std::vector<std::string>& texts : scored.kept) rows.columns.emplace_back(std::move(texts));
  for (size_t i = 0; i < scored.outputs.size(); ++i) {
    if (scored.outputs[i].type == DataType::kInt64) {
      rows.columns.emplace_back(Copied(scored.Numbers<int64_t>(i)));
    } else if (scored.outputs[i].type == DataType::kFloat64) {
      rows.columns.emplace_back(Copied(scored.Numbers<double>(i)));
    } else {
      const size_t parts = IsByLabel(predictor, i) ? predictor.labels().size() : 1;
      for (size_t part = 0; part < parts; ++part)
        rows.columns.emplace_back(Copied(scored.Numbers<float>(i), part, parts));
    }
  }
  return rows;
}

}  // namespace

StatusOr<int> PredictCommand(const ScoreOptions& options) {
  const bool is_named = !options.kept.empty() || !options.outputs.empty() || !options.out.empty();
  ScoredFiles::Settings settings{.kept = options.kept};
  OARLOCK_TRY(options.shard.empty() ? OkStatus() : ParseShard(options.shard, settings));
  // A bar would be drawn between the results.
  const bool shows_results = options.out.empty() && isatty(STDOUT_FILENO) != 0;
  settings.shows_progress =
      (is_named || !options.shard.empty()) && isatty(STDERR_FILENO) != 0 && !shows_results;

  AnyStorage storage;
  OARLOCK_TRY(CheckFit(storage, options.dir, ModelUse::kScoring));
  OARLOCK_ASSIGN(const auto predictor, OpenScorer(options.dir, options));
  OARLOCK_ASSIGN(const std::vector<std::string> paths, ExpandAll(options.files));
  OARLOCK_TRY(CheckResultPath(options.out, paths));
  ThreadPool pool(options.threads > 0 ? options.threads : UsableCores());
  OARLOCK_ASSIGN(const auto files,
                 ScoredFiles::Open(predictor.get(), &pool, paths, options, settings));
  const ResultColumns columns = ColumnsOf(*predictor, options.kept);
  const bool has_header = is_named && settings.shard == 0;
  OARLOCK_ASSIGN(const auto writer, OpenResults(options.out, columns, has_header,
                                                ModelColumnsOf(predictor->origin()->recipe())));
  while (true) {
    OARLOCK_ASSIGN(ScoredBatch* const scored, files->Next());
    if (scored == nullptr) break;
    OARLOCK_TRY(writer->Add(RowsOf(*predictor, *scored)));
  }
  if (!options.out.empty()) {
    OARLOCK_ASSIGN(const bool has_rows, files->InputHasRows());
    OARLOCK_TRY(has_rows ? OkStatus() : CheckLosesNoRows(options.out, columns, has_header));
  }
  OARLOCK_TRY(writer->Finish());
  return 0;
}

}  // namespace oarlock
