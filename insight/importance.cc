#include "insight/importance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <nlohmann/json.hpp>

#include "base/random.h"
#include "insight/jackknife.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;
using Metrics = std::vector<std::vector<JackknifedMetric>>;  // By label.

constexpr size_t kLeastRows = 20;

// Which block each row is in. The files' order plays no part in that.
class Blocks {
 public:
  Blocks(size_t rows, uint64_t seed) : seed_(seed), block_of_row_(rows) {
    constexpr size_t kLeastBlockRows = 4;
    constexpr size_t kMostBlocks = 100;
    members_.resize(std::min(rows / kLeastBlockRows, kMostBlocks));
    for (size_t row = 0; row < rows; ++row) block_of_row_[row] = row % members_.size();
    Random({seed}).Shuffle(std::span(block_of_row_));
    for (size_t row = 0; row < rows; ++row) members_[block_of_row_[row]].push_back(row);
  }

  int count() const { return static_cast<int>(members_.size()); }
  int BlockOf(size_t row) const { return block_of_row_[row]; }

  // Each block's rows pass their values round in a random ring, so that no row keeps its own.
  std::vector<uint32_t> Donors(uint64_t shuffle) const {
    Random random({seed_, shuffle});
    std::vector<uint32_t> donors(block_of_row_.size());
    for (std::vector<uint32_t> ring : members_) {
      random.Shuffle(std::span(ring));
      for (size_t i = 0; i < ring.size(); ++i) donors[ring[i]] = ring[(i + 1) % ring.size()];
    }
    return donors;
  }

 private:
  uint64_t seed_;
  std::vector<uint8_t> block_of_row_;
  std::vector<std::vector<uint32_t>> members_;
};

StatusOr<Metrics> Measure(const Scorer& scorer, const EncodedRows& rows, const Blocks& blocks,
                          const ColumnShuffle& shuffle) {
  JackknifedMetrics metrics(&rows.recipe(), blocks.count());
  OARLOCK_TRY(ScoreRows(scorer, rows, shuffle, [&](size_t row, std::span<const float> predictions) {
    metrics.AddRow(blocks.BlockOf(row), predictions, rows.LabelsOf(row), rows.WeightOf(row));
  }));
  return metrics.Results();
}

std::optional<double> IfFinite(double value) {
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

ShuffleCost CostOf(const JackknifedMetric& before, std::span<const Replicates* const> shuffled) {
  const auto count = static_cast<double>(shuffled.size());
  const auto worsening = [&](double from, double to) {
    return before.is_loss ? to - from : from - to;
  };
  Replicates mean{0, std::vector<double>(before.value.without_block.size())};
  for (const Replicates* after : shuffled) {
    mean.all += worsening(before.value.all, after->all) / count;
    for (size_t i = 0; i < mean.without_block.size(); ++i) {
      mean.without_block[i] +=
          worsening(before.value.without_block[i], after->without_block[i]) / count;
    }
  }
  double squares = 0;
  for (const Replicates* after : shuffled)
    squares += std::pow(worsening(before.value.all, after->all) - mean.all, 2);
  return {IfFinite(mean.all), IfFinite(mean.StandardError()),
          IfFinite(std::sqrt(squares / (count - 1)))};
}

// `shuffled` has one entry for each shuffle of that column.
Status AddColumn(size_t column, const Metrics& unshuffled,
                 std::span<const StatusOr<Metrics>> shuffled, Importance& importance) {
  for (const StatusOr<Metrics>& each : shuffled) OARLOCK_TRY(each.status());
  for (size_t label = 0; label < unshuffled.size(); ++label) {
    LabelImportance::Column& added = importance.labels[label].columns.emplace_back();
    added.index = column;
    for (size_t metric = 0; metric < unshuffled[label].size(); ++metric) {
      std::vector<const Replicates*> values;
      for (const StatusOr<Metrics>& each : shuffled)
        values.push_back(&(*each)[label][metric].value);
      added.costs.push_back(CostOf(unshuffled[label][metric], values));
    }
  }
  return OkStatus();
}

StatusOr<std::vector<LabelImportance>> LabelsOf(const pb::DataConfig& recipe,
                                                const Metrics& unshuffled) {
  std::vector<LabelImportance> labels;
  bool is_any_defined = false;
  for (const std::vector<JackknifedMetric>& metrics : unshuffled) {
    LabelImportance label{LabelNames(recipe)[labels.size()]};
    for (const JackknifedMetric& metric : metrics)
      label.metrics.push_back({metric.name, metric.is_loss, IfFinite(metric.value.all)});
    if (!label.metrics[0].unshuffled) label.ranking_metric = metrics.size() - 1;
    is_any_defined |= label.metrics[label.ranking_metric].unshuffled.has_value();
    labels.push_back(std::move(label));
  }
  if (is_any_defined) return labels;
  return Mistake(
      "no metric is defined on these rows, so shuffling can cost nothing; check that "
      "they have labels of both classes, and weights above 0");
}

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json ToJson(const LabelImportance& label, const std::vector<SourceColumn>& columns) {
  Json json;
  for (const LabelImportance::Metric& metric : label.metrics)
    json[metric.name] = OrNull(metric.unshuffled);
  Json& list = json["columns"] = Json::array();
  for (const auto& [index, costs] : label.columns) {
    const SourceColumn& column = columns[index];
    Json entry = {{"column", column.name},
                  {"side_table", column.side_table.empty() ? Json() : Json(column.side_table)},
                  {"features", column.features}};
    for (size_t i = 0; i < costs.size(); ++i) {
      entry[Cat(label.metrics[i].name, label.metrics[i].is_loss ? "_rise" : "_drop")] = {
          {"mean", OrNull(costs[i].mean)},
          {"standard_error", OrNull(costs[i].standard_error)},
          {"shuffle_stddev", OrNull(costs[i].shuffle_stddev)}};
    }
    list.push_back(std::move(entry));
  }
  return json;
}

}  // namespace

StatusOr<Importance> MeasureImportance(const Scorer& scorer, const EncodedRows& rows,
                                       const ImportanceOptions& options, ThreadPool& pool) {
  if (options.shuffles < 2) return Mistake("a spread needs 2 shuffles, not ", options.shuffles);
  Importance importance{options, static_cast<int64_t>(rows.rows()), SourceColumnsOf(rows.recipe())};
  if (rows.rows() < kLeastRows) {
    return Mistake("importance needs at least ", kLeastRows, " good rows, and has ", rows.rows());
  }
  const Blocks blocks(rows.rows(), options.seed);
  // As on the pool's threads, so that a column which the model ignores costs exactly nothing.
  const FlushDenormals flush;
  OARLOCK_ASSIGN(const Metrics unshuffled, Measure(scorer, rows, blocks, {}));
  OARLOCK_ASSIGN(importance.labels, LabelsOf(rows.recipe(), unshuffled));

  // A few columns at a time keep all threads busy, and bound the replicates that are held.
  const size_t shuffles = options.shuffles;
  const size_t at_once = pool.threads();
  for (size_t first = 0; first < importance.columns.size(); first += at_once) {
    const size_t columns = std::min(at_once, importance.columns.size() - first);
    std::vector<StatusOr<Metrics>> shuffled(columns * shuffles);
    pool.Run(static_cast<int>(shuffled.size()), [&](int task, int /*thread*/) {
      const std::vector<uint32_t> donors = blocks.Donors(task % shuffles);
      const std::string& column = importance.columns[first + task / shuffles].name;
      shuffled[task] = Measure(scorer, rows, blocks, {column, donors});
    });
    for (size_t i = 0; i < columns; ++i) {
      OARLOCK_TRY(AddColumn(first + i, unshuffled,
                            std::span(shuffled).subspan(i * shuffles, shuffles), importance));
    }
  }
  for (LabelImportance& label : importance.labels) {
    // Columns of equal cost stay in the order of their names.
    std::ranges::sort(label.columns, std::greater(), [&](const LabelImportance::Column& column) {
      return std::pair(column.costs[label.ranking_metric].mean, SIZE_MAX - column.index);
    });
  }
  return importance;
}

Json ToJson(const Importance& importance) {
  Json json = {{"rows", importance.rows},
               {"shuffles", importance.options.shuffles},
               {"seed", importance.options.seed}};
  json.update(ToJson(importance.labels[0], importance.columns));
  if (importance.labels.size() == 1) return json;
  for (const LabelImportance& label : importance.labels)
    json["labels"][label.label] = ToJson(label, importance.columns);
  return json;
}

}  // namespace oarlock
