#include "master/timeline.h"

#include <nlohmann/json.hpp>

#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::HasSubstr;

struct Seconds {
  double reading = 2;
  double pull = 1;
  double compute = 2;
  double push = 1;
  double all_reduce = 2;
  double indexing = 2;
  double checkpoint = 2;
  double evaluation = 2;
};

void Report(Timeline& timeline, int trainer, uint64_t incarnation, const Seconds& spent) {
  pb::Caller caller;
  caller.set_index(trainer);
  caller.set_incarnation(incarnation);
  pb::Report report;
  for (const double seconds :
       {spent.reading, spent.pull, spent.compute, spent.push, spent.all_reduce}) {
    report.add_phase_seconds(seconds);
  }
  timeline.AddReport(caller, report);
}

std::string HintFor(const Seconds& spent) {
  Timeline timeline(0);
  Report(timeline, 0, 1, spent);
  timeline.Enter("indexing", 0);
  timeline.Enter("training", spent.indexing);
  timeline.Enter("checkpoint", 100);
  timeline.Enter("evaluation", 100 + spent.checkpoint);
  timeline.Enter("ended", 100 + spent.checkpoint + spent.evaluation);
  return timeline.Totals().at("hint").get<std::string>();
}

TEST(Timeline, TheHintIsForWhatTookLongest) {
  EXPECT_THAT(HintFor({.compute = 3}), HasSubstr("add threads, trainers or GPUs"));
  EXPECT_THAT(HintFor({.reading = 3}), HasSubstr("waiting for input takes"));
  EXPECT_THAT(HintFor({.all_reduce = 3}), HasSubstr("the all-reduce takes"));
  EXPECT_THAT(HintFor({.indexing = 3}), HasSubstr("indexing takes"));
  EXPECT_THAT(HintFor({.checkpoint = 3}), HasSubstr("checkpoints take"));
  EXPECT_THAT(HintFor({.evaluation = 3}), HasSubstr("evaluation takes"));
}

TEST(Timeline, PullsAndPushesCountTogetherForTheHint) {
  EXPECT_THAT(HintFor({.pull = 1.5, .push = 1.5}), HasSubstr("add pservers"));
}

TEST(Timeline, AStepPhaseIsTheMeanOverTrainersOfAllTheirProcesses) {
  Timeline timeline(0);
  Report(timeline, 0, 1, {.compute = 4});
  Report(timeline, 0, 1, {.compute = 3});  // An older report that came late.
  Report(timeline, 0, 2, {.compute = 1});  // The same trainer, restarted.
  Report(timeline, 1, 3, {.compute = 7});
  EXPECT_EQ(timeline.Totals().at("compute").get<double>(), 6);
}

}  // namespace
}  // namespace oarlock
