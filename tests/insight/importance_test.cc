#include "insight/importance.h"

#include <cmath>

#include <nlohmann/json.hpp>

#include "base/random.h"
#include "insight/calibration.h"
#include "insight/jackknife.h"
#include "metrics/comparison.h"
#include "metrics/evaluation.h"
#include "proto/features.h"
#include "tests/insight/samples.h"

namespace oarlock {
namespace {

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

pb::DataConfig TwoNumbers(const std::string& more = "") {
  return CsvRecipe(
      "label: 'y' dense {name: 'idle' transform: TRANSFORM_NONE} "
      "dense {name: 'x' transform: TRANSFORM_NONE} " +
      more);
}

// It predicts from x alone.
Scorer ModelOfX(float (*predict)(float)) {
  return [=](Batch& batch, std::vector<float>& predictions) {
    predictions.clear();
    for (size_t row = 0; row < batch.rows(); ++row)
      predictions.push_back(predict(batch.dense[2 * row + 1]));
    return OkStatus();
  };
}

std::string ClickRows(int count, uint64_t seed) {
  Random random({seed});
  std::string text = "y,idle,x\n";
  for (int i = 0; i < count; ++i) {
    const float x = random.Uniform(-3, 3);
    text += Cat(random.Uniform(0, 1) < Sigmoid(x) ? 1 : 0, ",", i, ",", x, "\n");
  }
  return text;
}

StatusOr<Importance> Measured(const EncodedRows& rows, float (*predict)(float) = Sigmoid,
                              const ImportanceOptions& options = {}, int threads = 1) {
  ThreadPool pool(threads);
  return MeasureImportance(ModelOfX(predict), rows, options, pool);
}

TEST(Jackknife, EachReplicateIsTheEvaluationWithoutItsBlock) {
  constexpr int kBlocks = 4;
  for (const char* labels :
       {"label: ['a', 'b', 'c'] objective: [OBJECTIVE_KIND_BINARY, OBJECTIVE_KIND_REGRESSION, "
        "OBJECTIVE_KIND_BINARY]",
        "label: 'a' objective: OBJECTIVE_KIND_MULTICLASS classes: ['p', 'q', 'r']"}) {
    const pb::DataConfig data = CsvRecipe(labels);
    JackknifedMetrics metrics(&data, kBlocks);
    std::vector<Evaluation> without(kBlocks + 1, Evaluation(data));  // The last has all rows.
    Random random({1});
    for (int row = 0; row < 300; ++row) {
      std::array<float, 3> predictions{};
      for (float& p : predictions) p = static_cast<float>(1 + random.Below(15)) / 16;  // With ties.
      std::array<float, 3> actual{};
      actual[random.Below(3)] = 1;
      if (!IsMulticlass(data) && row % 3 == 0) actual[2] = kMissingLabel;
      const auto weight = static_cast<float>(random.Below(4));
      metrics.AddRow(row % kBlocks, predictions, actual, weight);
      for (int block = 0; block <= kBlocks; ++block) {
        if (block != row % kBlocks) without[block].Add(predictions, actual, {}, {&weight, 1});
      }
    }
    const auto results = metrics.Results();
    ASSERT_EQ(std::ssize(results), LabelCount(data));
    for (int label = 0; label < LabelCount(data); ++label) {
      ASSERT_EQ(results[label].size(), IsRegression(data, label) ? 1 : 2);
      for (const auto& [name, is_loss, value] : results[label]) {
        for (int block = 0; block <= kBlocks; ++block) {
          const pb::Figures figures = without[block].Result(0).labels(label);
          EXPECT_NEAR(block < kBlocks ? value.without_block[block] : value.all,
                      MetricOf(&figures, name).value(), 1e-9)
              << name << " of label " << label << " without block " << block;
        }
      }
    }
  }
}

TEST(Importance, IsTheKnownCostOnRowsThatAreSortedByTheirLabel) {
  // With y = x, a shuffle leaves errors of twice the variance of x, which is 1/12.
  std::string text = "y,idle,x\n";
  for (int i = 0; i < 3000; ++i) text += Cat(i / 3000.0, ",", i % 7, ",", i / 3000.0, "\n");
  const EncodedRows rows = RowsOf(TwoNumbers("objective: OBJECTIVE_KIND_REGRESSION"), {text});
  const Importance importance = Must(Measured(rows, [](float x) { return x; }));
  const std::vector<LabelImportance::Column>& columns = importance.labels[0].columns;
  EXPECT_EQ(importance.columns[columns[0].index].name, "x");
  EXPECT_NEAR(columns[0].costs[0].mean.value(), std::sqrt(2.0 / 12), 0.01);
  EXPECT_EQ(columns[1].costs[0].mean, 0);
  EXPECT_EQ(columns[1].costs[0].standard_error, 0);
}

TEST(Importance, TheStandardErrorIsTheSpreadOverFreshSamples) {
  constexpr int kSamples = 150;
  std::array<std::vector<ShuffleCost>, 2> costs;  // Of the log loss, and of AUC.
  for (int seed = 0; seed < kSamples; ++seed) {
    const EncodedRows rows = RowsOf(TwoNumbers(), {ClickRows(200, seed)});
    const Importance importance = Must(Measured(rows, Sigmoid, {.shuffles = 10}));
    for (size_t i = 0; i < 2; ++i) costs[i].push_back(importance.labels[0].columns[0].costs[i]);
  }
  for (const std::vector<ShuffleCost>& of_metric : costs) {
    double mean = 0;
    for (const ShuffleCost& cost : of_metric) mean += cost.mean.value() / kSamples;
    double real = 0;
    double stated = 0;
    double of_shuffles_alone = 0;
    for (const ShuffleCost& cost : of_metric) {
      real += std::pow(*cost.mean - mean, 2);
      stated += std::pow(cost.standard_error.value(), 2);
      of_shuffles_alone += std::pow(cost.shuffle_stddev.value(), 2) / 10;
    }
    EXPECT_NEAR(std::sqrt(stated / real), 1, 0.2);
    EXPECT_LT(std::sqrt(of_shuffles_alone / real), 0.6);
  }
}

TEST(Importance, DependsOnTheSeedAndNotOnTheThreads) {
  const EncodedRows rows = RowsOf(TwoNumbers(), {ClickRows(2500, 1)});
  const auto once = ToJson(Must(Measured(rows)));
  EXPECT_EQ(ToJson(Must(Measured(rows, Sigmoid, {}, 3))), once);
  EXPECT_NE(ToJson(Must(Measured(rows, Sigmoid, {.seed = 2})))["columns"], once["columns"]);
}

TEST(Importance, ScoresThatAreNoProbabilitiesAreRankedByAuc) {
  const EncodedRows rows = RowsOf(TwoNumbers(), {ClickRows(200, 1)});
  const auto first = ToJson(Must(Measured(rows, [](float x) { return x; })))["columns"][0];
  EXPECT_EQ(first["column"], "x");
  EXPECT_TRUE(first["logloss_rise"]["mean"].is_null());
  EXPECT_GT(first["auc_drop"]["mean"], 0.2);
}

TEST(Importance, RefusesWhatCannotBeMeasured) {
  EXPECT_THAT(Measured(RowsOf(TwoNumbers(), {ClickRows(19, 1)})), IsMistake("at least 20"));
  std::string weightless = "y,idle,x\n";
  for (int i = 0; i < 30; ++i) weightless += Cat(i % 2, ",0,1\n");
  EXPECT_THAT(Measured(RowsOf(TwoNumbers("weight: 'idle'"), {weightless})), IsMistake("no metric"));
  EXPECT_THAT(Measured(RowsOf(TwoNumbers(), {ClickRows(30, 1)}), [](float) { return NAN; }),
              Fails(StatusCode::kOutOfRange, "diverged"));
}

TEST(Calibration, BinsKeepTiesTogetherAndWeighTheirRows) {
  Calibration calibration(TwoNumbers(), 0);
  const auto add = [&](int rows, float predicted, float label, float weight) {
    while (rows-- > 0) calibration.AddRow({&predicted, 1}, {&label, 1}, weight);
  };
  add(10, 0.75F, 1, 3);
  add(10, 0.75F, 0, 1);
  add(80, 0.125F, 0, 1);
  add(5, 0.5F, kMissingLabel, 1);
  const std::vector<CalibrationBin> bins = calibration.Bins(10);
  ASSERT_EQ(bins.size(), 2);
  EXPECT_EQ(bins[0].rows, 80);
  EXPECT_EQ(bins[0].predicted, 0.125);
  EXPECT_NEAR(bins[0].low, 0, 1e-12);
  EXPECT_NEAR(bins[0].high, 1.96 * 1.96 / (80 + 1.96 * 1.96), 1e-12);
  EXPECT_EQ(bins[1].observed, 0.75);
  add(1, 7, 1, 1);
  EXPECT_THAT(calibration.Bins(10), testing::IsEmpty());
}

}  // namespace
}  // namespace oarlock
