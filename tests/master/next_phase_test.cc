#include "master/next_phase.h"

#include "tests/support/check.h"

namespace oarlock {
namespace {

using Plan = Recovery::Plan;

Status Full() { return absl::ResourceExhaustedError("full"); }

TEST(NextPhaseTest, FollowsItsTable) {
  struct Row {
    const char* story;
    Situation now;
    Next next;
  };
  const std::vector<Row> rows = {
      {"nothing is due", {}, Next::kTraining},

      {"a member is missing", {.has_all_members = false, .plan = Plan::kKeepTables}, Next::kWait},
      {"a job starts", {.plan = Plan::kFromCheckpoint, .is_indexed = false}, Next::kIndexing},
      {"a job resumes after a partition",
       {.plan = Plan::kFromCheckpoint, .is_indexed = false, .is_past_segment = true},
       Next::kListing},
      {"a trainer was lost", {.plan = Plan::kPollTrainers}, Next::kPolling},
      {"a donor is known", {.plan = Plan::kHandOver}, Next::kHandingOver},
      {"it has handed over", {.plan = Plan::kKeepTables}, Next::kLoading},
      {"a pserver was lost", {.plan = Plan::kFromCheckpoint}, Next::kLoading},
      {"a stop saves what is held",
       {.is_stopping = true, .plan = Plan::kKeepTables},
       Next::kLoading},
      {"a stop finds nothing", {.is_stopping = true, .plan = Plan::kFromCheckpoint}, Next::kStop},

      {"step 0 is saved", {.has_checkpoint = false}, Next::kMeasuring},
      {"and awaited", {.has_checkpoint = false, .is_saving = true, .is_cut = true}, Next::kWait},
      {"a save is due", {.is_save_due = true}, Next::kMeasuring},
      {"it is measured", {.is_save_due = true, .is_measured = true}, Next::kCutting},
      {"it is written beside training",
       {.is_saving = true, .is_cut = true, .is_save_due = true},
       Next::kTraining},
      {"two saves do not overlap", {.is_saving = true, .is_save_due = true}, Next::kWait},
      {"a leaver writes", {.is_saving = true, .awaits_a_leaver = true}, Next::kWait},

      {"a stop saves first", {.is_stopping = true}, Next::kMeasuring},
      {"and then ends", {.is_stopping = true, .is_cut = true}, Next::kStop},
      {"a stop overlooks lost rows",
       {.is_stopping = true, .lost_rows = Mistake("lost")},
       Next::kMeasuring},
      {"and full tables",
       {.is_stopping = true, .is_cut = true, .full_tables = Full()},
       Next::kStop},
      {"full tables are saved", {.full_tables = Full()}, Next::kMeasuring},

      {"trainers change at once", {.can_change_trainers = true}, Next::kChangeTrainers},
      {"pservers need a checkpoint", {.can_change_pservers = true}, Next::kMeasuring},
      {"and then change", {.can_change_pservers = true, .is_cut = true}, Next::kChangePservers},

      {"an evaluation needs a checkpoint", {.is_evaluation_due = true}, Next::kMeasuring},
      {"and an index", {.is_cut = true, .is_evaluation_due = true}, Next::kIndexingEvaluation},
      {"and precedes the next segment",
       {.is_cut = true,
        .has_all_steps = true,
        .is_evaluation_due = true,
        .is_evaluation_indexed = true},
       Next::kEvaluating},
      {"a segment's end is saved", {.has_all_steps = true}, Next::kMeasuring},
      {"before the next begins", {.is_cut = true, .has_all_steps = true}, Next::kListing},
      {"a partition is surveyed", {.is_cut = true, .is_survey_due = true}, Next::kSurveying},

      {"a trained job is evaluated",
       {.is_cut = true, .is_trained = true, .has_evaluation = true, .is_evaluation_indexed = true},
       Next::kEvaluating},
      {"or finishes, even with full tables",
       {.is_cut = true, .is_trained = true, .full_tables = Full()},
       Next::kFinish},
      {"an end waits for a save", {.is_ending = true, .is_saving = true}, Next::kWait},
      {"and for chores", {.is_ending = true, .has_chores = true}, Next::kWait},
      {"but not for members", {.is_ending = true, .has_all_members = false}, Next::kClosing},
  };
  for (const auto& [story, now, next] : rows) EXPECT_EQ(Must(NextPhase(now)), next) << story;
}

TEST(NextPhaseTest, LostRowsEndAJobBeforeItsSaveAndOtherFaultsAfterIt) {
  EXPECT_THAT(NextPhase({.is_save_due = true, .lost_rows = Mistake("lost")}), IsMistake("lost"));
  Situation now{.is_save_due = true, .no_good_row = Mistake("all bad")};
  EXPECT_EQ(Must(NextPhase(now)), Next::kMeasuring);
  now.is_cut = true;
  EXPECT_THAT(NextPhase(now), IsMistake("all bad"));
  EXPECT_THAT(NextPhase({.is_cut = true, .full_tables = Full()}),
              Fails(StatusCode::kResourceExhausted, "full"));
}

}  // namespace
}  // namespace oarlock
