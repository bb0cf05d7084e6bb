#include "metrics/comparison.h"

#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct Scores {
  double logloss = 0.4;
  double calibration = 1;
};

// The metrics that fail a gate on AUC, which both models pass, and on `more`.
std::vector<std::string> Failed(int64_t rows, Scores model, Scores baseline = {},
                                std::vector<Threshold> more = {}) {
  Comparison all;
  for (const auto& [result, scores] : {std::pair{&all.model, model}, {&all.baseline, baseline}}) {
    pb::Figures& figures = *result->add_labels();
    figures.set_rows(rows);
    figures.set_auc(0.7);
    figures.set_logloss(scores.logloss);
    figures.set_calibration(scores.calibration);
  }
  more.push_back({"auc", 0.01});
  std::vector<std::string> metrics;
  for (const Breach& breach : Must(Judge({all}, more, 0)).breaches)
    metrics.push_back(breach.threshold.metric);
  return metrics;
}

TEST(Gate, JudgesLogLossAndCalibrationUnasked) {
  EXPECT_THAT(Failed(100'000, {0.41, 1.1}), IsEmpty());
  EXPECT_THAT(Failed(100'000, {0.43, 1}), ElementsAre("logloss"));
  for (const double calibration : {0.0, 0.39, 0.75, 1.3})
    EXPECT_THAT(Failed(100'000, {0.4, calibration}), ElementsAre("calibration")) << calibration;
}

TEST(Gate, AllowsForChanceAndForWhatTheBaselineHasToo) {
  EXPECT_THAT(Failed(200, {0.45, 1.3}), IsEmpty());
  EXPECT_THAT(Failed(100'000, {0.4, 0.5}, {0.4, 0.52}), IsEmpty());
  EXPECT_THAT(Failed(100'000, {}, {0.4, 0.5}), IsEmpty());
}

TEST(Gate, AThresholdThatIsGivenStandsInPlaceOfTheDefault) {
  EXPECT_THAT(Failed(100'000, {0.6, 0.5}, {}, {{"logloss", 1}, {"calibration", 2}}), IsEmpty());
  EXPECT_THAT(Failed(100'000, {0.4, 1.1}, {}, {{"calibration", 0.05}}), ElementsAre("calibration"));
}

}  // namespace
}  // namespace oarlock
