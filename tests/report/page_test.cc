#include "report/page.h"

#include <cmath>

#include "tests/support/check.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Report Unmeasured(const std::string& summary = "{}") {
  return {{.dir = "/jobs/run", .state = "finished", .summary = Json::parse(summary)},
          Mistake("no rows")};
}

// Every list has `count` entries, and every text is `text`.
Report FullReport(const std::string& text, int count) {
  Report report = Unmeasured();
  JobRecord& job = report.job;
  job.dir = "/jobs/" + text;
  job.state = "failed";
  job.summary = {{"error", text}, {"model_digest", text}, {"parent", {{"job_dir", text}}}};
  Assessment assessment{.importance = Importance()};
  assessment.result.add_labels()->set_label(text);
  assessment.calibrations.emplace_back();
  assessment.importance->labels = {{text, {{"logloss", true, 1}}}};
  assessment.slicings = {{text}};
  for (int i = 0; i < count; ++i) {
    const Point point = {static_cast<double>(i), std::sin(i)};
    job.warnings.push_back(Cat(text, i));
    job.settings += Cat("  key: [{", text, "}, {", text, "}]\n");
    job.training_loss.push_back(point);
    job.evaluations["auc"].push_back(point);
    job.partitions.push_back({text, 1, {text}});
    job.partition_figures["auc"].push_back(point);
    job.missing_rates[Cat(text, i / 2)].push_back(point);
    job.summary["trial"]["losses"].push_back({{"epochs", point.x}, {"loss", point.y}});
    if (i < 256) job.summary["eval"]["labels"][Cat(text, i)] = {{"auc", 0.5}};
    assessment.importance->columns.push_back({text, text, {text, text}});
    assessment.importance->labels[0].columns.push_back({static_cast<size_t>(i), {{1, 1, 1}}});
    assessment.slicings[0].slices.push_back({text, assessment.result});
  }
  report.measurement = Measurement{
      .rows_description = text, .paths = {text}, .warnings = {text}, .assessment = assessment};
  return report;
}

TEST(Html, TextStaysText) {
  EXPECT_EQ(Element("p class='a'", "<b a=\"'\">&", Element("i", "x")).markup(),
            "<p class='a'>&lt;b a=&quot;&#39;&quot;&gt;&amp;<i>x</i></p>");
  EXPECT_EQ(Html::Text(std::string("\xFF\0\xE2\x80\xAE\xD8\x9C é", 10)).markup(),
            R"(\xff\x00\xe2\x80\xae\xd8\x9c é)");
  EXPECT_EQ(Html::Text("aéé", 4).markup(), "aé…");
}

TEST(ReportPage, NoTextOfAUserBecomesMarkup) {
  const std::string page = PageOf(FullReport("<script>\xFF\xE2\x81\xA7", 3));
  EXPECT_THAT(page, HasSubstr(R"(&lt;script&gt;\xff\xe2\x81\xa7)"));
  for (const char* raw : {"<script", "\xFF", "\xE2\x81\xA7"})
    EXPECT_THAT(page, Not(HasSubstr(raw)));
}

TEST(ReportPage, DoesNotGrowWithTheJob) {
  const size_t bytes = PageOf(FullReport("text", 2000)).size();
  EXPECT_LT(bytes, 150'000);
  const std::string page = PageOf(FullReport("text", 20'000));
  EXPECT_LT(page.size(), bytes + bytes / 50);
  EXPECT_THAT(page, AllOf(HasSubstr("Not shown: 19,969 earlier partitions"),
                          HasSubstr("Not shown: 19,960 cheaper columns"),
                          HasSubstr("Not shown: 19,950 smaller slices")));
  EXPECT_LT(PageOf(FullReport(std::string(5000, '"'), 300)).size(), 2'000'000);
}

TEST(ReportPage, ShowsTheConstantLossAndTheTrialWherePresent) {
  EXPECT_THAT(PageOf(Unmeasured(R"({"eval": {"logloss": 0.41}})")),
              AllOf(HasSubstr("0.4100"), Not(HasSubstr("constant")), Not(HasSubstr("trial"))));
  EXPECT_THAT(PageOf(Unmeasured(R"({
      "eval": {"logloss": 0.41, "constant_logloss": 0.55},
      "trial": {"epochs": 2.5, "rows": 4000,
                "losses": [{"epochs": 1.0, "loss": 0.5}, {"epochs": 2.5, "loss": 0.4}]}})")),
              AllOf(HasSubstr("0.5500 for a constant prediction"), HasSubstr("for 2.5 epochs"),
                    HasSubstr("4,000 held-out")));
  EXPECT_THAT(PageOf(Unmeasured(R"({"eval": {"labels": {"a": {"rmse": 1, "constant_rmse": 2}}}})")),
              HasSubstr("constant 2.0000"));
}

TEST(ReportPage, ASummaryOfAnyShapeGivesAPage) {
  EXPECT_THAT(PageOf(Unmeasured(R"({"eval": {"labels": {"a": 3}, "auc": "x"}, "steps": 1e300,
                                    "trial": {"losses": [1, {"loss": []}]}, "parent": []})")),
              HasSubstr("</html>"));
}

TEST(Chart, KeepsASpikeAndLeavesOutWhatIsNotFinite) {
  LineChart chart{.series = {{}}};
  for (int i = 0; i < 10'000; ++i)
    chart.series[0].points.push_back({1.0 * i, i == 5000 ? 90. : 1.});
  chart.series[0].points.push_back({10'000, NAN});
  chart.series[0].points.push_back({10'001, INFINITY});
  EXPECT_THAT(Draw(chart).markup(), AllOf(HasSubstr(">80</text>"), HasSubstr("<polygon"),
                                          Not(HasSubstr("nan")), Not(HasSubstr("inf"))));
  for (const double y : {0.0, -3.0, 1e30})
    EXPECT_THAT(Draw({.series = {{"", {{y, y}}}}}).markup(),
                AllOf(HasSubstr("<circle"), Not(HasSubstr("nan"))));
}

}  // namespace
}  // namespace oarlock
