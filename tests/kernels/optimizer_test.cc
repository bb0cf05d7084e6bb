#include "kernels/optimizer.h"

#include <google/protobuf/text_format.h>

#include "base/random.h"
#include "proto/job.pb.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

constexpr int kWidth = 19;
using Row = std::vector<double>;

pb::OptimizerConfig Config(const std::string& text) {
  pb::OptimizerConfig config;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &config));
  return config;
}

// The textbook updates, in doubles. `a` and `b` start at zero.
void Reference(const std::string& type, int t, const Row& g, Row& w, Row& a, Row& b) {
  double mean_square = 0;
  for (const double value : g) mean_square += value * value / kWidth;
  for (int i = 0; i < kWidth; ++i) {
    if (type == "sgd") w[i] -= 0.1 * g[i];
    if (type == "momentum") w[i] -= 0.1 * (a[i] = 0.9 * a[i] + g[i]);
    if (type == "adagrad") w[i] -= 0.1 * g[i] / std::sqrt(1e-4 + (a[i] += g[i] * g[i]));
    if (type == "rowwise_adagrad") w[i] -= 0.1 * g[i] / std::sqrt(1e-4 + (a[i] += mean_square));
    if (type == "adam") {
      a[i] = 0.9 * a[i] + 0.1 * g[i];
      b[i] = 0.999 * b[i] + 0.001 * g[i] * g[i];
      w[i] -=
          0.1 * a[i] / (1 - std::pow(0.9, t)) / (std::sqrt(b[i] / (1 - std::pow(0.999, t))) + 1e-8);
    }
    if (type == "ftrl") {
      const double before = std::sqrt(1e-4 + b[i]);
      const double after = std::sqrt(1e-4 + (b[i] += g[i] * g[i]));
      a[i] += g[i] - (after - before) / 0.1 * w[i];
      w[i] =
          std::abs(a[i]) <= 0.2 ? 0 : -(a[i] - (a[i] > 0 ? 0.2 : -0.2)) / ((1 + after) / 0.1 + 0.5);
    }
  }
}

TEST(Optimizer, EachRuleIsTheTextbookOneForMatricesAndTableRowsAlike) {
  for (const std::string type : {"sgd", "momentum", "adagrad", "rowwise_adagrad", "adam", "ftrl"}) {
    const Optimizer optimizer = Must(Optimizer::Create(Config(
        Cat("type: '", type, "' lr: 0.1", type == "ftrl" ? " beta: 1 l1: 0.2 l2: 0.5" : ""))));
    Random random({1});
    Row expected(kWidth, 0.5);
    Row a(kWidth);
    Row b(kWidth);
    std::vector<float> weights(kWidth, 0.5);
    std::vector<float> state(optimizer.StateFloats(kWidth));
    optimizer.InitState(kWidth, state.data());
    std::vector<float> row = weights;
    row.insert(row.end(), state.begin(), state.end());
    for (int step = 0; step < 10; ++step) {
      std::vector<float> sum(kWidth);
      Row mean(kWidth);
      for (int i = 0; i < kWidth; ++i) mean[i] = (sum[i] = random.Uniform(-4, 4)) / 8.0;
      Reference(type, step + 1, mean, expected, a, b);
      const Update update = optimizer.ForStep(step, 8);
      update.ApplyToMatrix(1, kWidth, sum.data(), weights.data(), state.data());
      update.ApplyToRows(std::array{row.data()}, kWidth, sum.data());
    }
    for (int i = 0; i < kWidth; ++i) EXPECT_NEAR(weights[i], expected[i], 1e-5) << type;
    weights.insert(weights.end(), state.begin(), state.end());
    EXPECT_EQ(row, weights) << type;
  }
}

TEST(Optimizer, BadSettingsAreNamed) {
  EXPECT_THAT(Optimizer::Create(Config("type: 'adamw'")), IsMistake("adagrad, adam, ftrl"));
  EXPECT_THAT(Optimizer::Create(Config("type: 'sgd' beta1: 0.5")),
              IsMistake("beta1 is no setting of sgd"));
  EXPECT_THAT(Optimizer::Create(Config("type: 'adam' beta2: 1")),
              IsMistake("beta2 must be below 1"));
  EXPECT_THAT(Optimizer::Create(Config("type: 'sgd' lr: nan")), IsMistake("lr must be"));
  EXPECT_THAT(Optimizer::Create(Config("type: 'ftrl' lr: 0")), IsMistake("lr must be above 0"));
}

}  // namespace
}  // namespace oarlock
