// Each phase alone, on a run that has no master and whose members only claim to do their tasks.
#include <algorithm>

#include "base/log.h"
#include "kernels/registry.h"
#include "master/master.h"
#include "master/next_phase.h"
#include "preflight/preflight.h"
#include "tests/master/hand_clock.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using Plan = Recovery::Plan;

// Two trainers and a pserver. Each file has ten steps, and a checkpoint is due after every four.
class PhaseTest : public testing::Test {
 protected:
  static constexpr int kRows = 40;
  using Answer = std::function<void(const Seat&, const pb::Task&, pb::TaskResult&)>;

  void Open(const std::vector<std::string>& settings = {}) {
    Must(LogToFile("/dev/null"));
    for (int day = 0; day < 3; ++day) dir_.Write(Cat("day", day, ".csv"), "y,a\n1,x\n");
    dir_.Write("eval.csv", "y,a\n1,x\n");
    const std::string job_file = dir_.Write("job.yaml", R"(
      data: {train: day0.csv, label: y, sparse: [a]}
      train: {epochs: 1, batch_size: 4, lanes: 4}
      checkpoint: {every_steps: 4}
    )");
    const JobRequest request{job_file, settings, dir_.path() + "/out", 2, 1};
    config_ = Must(Preflight(request, BuiltinOps(), storage_)).config;
    config_.build_model = nullptr;  // The members here make no study.
    folder_ = std::make_unique<MasterFolder>(&config_, &storage_, &clock_);
    run_ =
        std::make_unique<JobRun>(&config_, folder_.get(), &clock_, Must(folder_->store().Claim()),
                                 config_.sizes, Must(BadRowLimit::Parse("2")));
    run_->Open(Must(folder_->OpenJob(config_.job, {})));
    for (Seat* seat : run_->roster.All()) run_->roster.Admit({}, *seat, clock_.NowSeconds());
  }

  void OpenDays() { Open({"data={order: by_partition, train: 'day{0..2}.csv'}"}); }

  // Returns the first failure.
  Status RunChores() {
    Status status;
    while (run_->chores.has_next()) status.Update(run_->chores.Take()()());
    return status;
  }

  // Answers each task, and keeps it in `tasks_`.
  template <typename Phase>
  Status Complete(Phase& phase, const Answer& answer = nullptr) {
    tasks_.clear();
    while (run_->roster.AnyTask()) {
      for (Seat* seat : run_->roster.All()) {
        if (!seat->task) continue;
        const pb::Task task = tasks_.emplace_back(*std::exchange(seat->task, std::nullopt));
        pb::TaskResult result;
        if (answer) answer(*seat, task, result);
        OARLOCK_TRY(phase.Accept(*run_, *seat, task, result));
      }
    }
    OARLOCK_TRY(RunChores());
    OARLOCK_TRY(phase.Finish(*run_));
    return RunChores();
  }

  template <typename Phase>
  Status Pass(Phase phase, const Answer& answer = nullptr) {
    OARLOCK_TRY(phase.Start(*run_));
    return Complete(phase, answer);
  }

  Status Index(pb::Split split = pb::TRAIN, int64_t rows = kRows) {
    return Pass(phase::Indexing(split), [&](auto&, const pb::Task& task, pb::TaskResult& result) {
      for (const pb::IndexTask& given : task.index().files()) {
        pb::DataFile& file = *result.add_indexes()->mutable_file();
        file.set_path(given.path());
        file.set_rows(rows);
        file.set_fingerprint(task.id());
      }
    });
  }

  void WriteParts() {
    for (const pb::Task& task : tasks_) {
      pb::Part part;
      part.set_name(task.save().part());
      run_->AcceptPart(task.id(), part);
    }
    Must(RunChores());
  }

  // Up to the first checkpoint.
  void GetReady() {
    Must(Index());
    Must(Pass(phase::Loading()));
    Must(Pass(phase::Cutting()));
    WriteParts();
  }

  void SetStep(int64_t step) { run_->state.live().mutable_progress()->set_step(step); }
  Plan NextStep() const { return run_->recovery.NextStep(run_->state.has_checkpoint()); }
  Seat& Trainer(int rank) { return *run_->roster.Active(pb::TRAINER)[rank]; }
  std::string Read(const std::string& name) {
    return Must(storage_.ReadAll(Cat(config_.job_dir, "/", name)));
  }

  TempDir dir_;
  LocalStorage storage_;
  HandClock clock_;
  MasterConfig config_;
  std::unique_ptr<MasterFolder> folder_;
  std::unique_ptr<JobRun> run_;
  std::vector<pb::Task> tasks_;
};

TEST_F(PhaseTest, ListingMovesTheBaselineOnAndLeavesTheCheckpointAsItIs) {
  OpenDays();
  Must(Pass(phase::Listing()));
  GetReady();
  const std::string committed = run_->state.committed().DebugString();
  Must(Pass(phase::Listing()));
  EXPECT_EQ(run_->state.committed().DebugString(), committed);
  run_->state.RollBack();
  EXPECT_EQ(CurrentPartition(run_->state.live()).name(), "day1.csv");
  EXPECT_THAT(run_->state.live().files(0).path(), EndsWith("day1.csv"));
  EXPECT_EQ(Must(NextPhase(SituationOf(*run_))), Next::kIndexing);
}

TEST_F(PhaseTest, ATrainerIndexesAFileOnEachThreadButLeavesTheOthersTheirShare) {
  for (int i = 0; i < 9; ++i) dir_.Write(Cat("part", i, ".csv"), "y,a\n1,x\n");
  Open({"data.train='part{0..8}.csv'"});
  Trainer(0).holder->set_threads(64);
  Trainer(1).holder->set_threads(3);
  Must(Index());
  std::vector<int> counts;
  counts.reserve(tasks_.size());
  for (const pb::Task& task : tasks_) counts.push_back(task.index().files_size());
  EXPECT_THAT(counts, testing::ElementsAre(5, 3, 1));
  for (int i = 0; i < 9; ++i)
    EXPECT_THAT(run_->state.live().files(i).path(), EndsWith(Cat("part", i, ".csv")));
}

TEST_F(PhaseTest, FewerFilesAreIndexedAtOnceIfTheirResultsOrTheirReadersAreLarge) {
  constexpr int kColumns = 1000;
  std::string columns;
  std::string text = "y";
  for (int i = 0; i < kColumns; ++i) {
    columns += Cat("{name: c", i, ", buckets: 4},");
    text += Cat(",c", i);
  }
  text += Cat("\n1", std::string(kColumns, ','), "\n");
  for (int i = 0; i < 8; ++i) dir_.Write(Cat("part", i, ".csv"), text);
  const auto at_once = [&](const std::string& sparse, const std::function<void()>& change) {
    Open({"data.train='part{0..7}.csv'", Cat("data.sparse=[", sparse, "]")});
    change();
    Trainer(0).holder->set_threads(64);
    Must(phase::Indexing(pb::TRAIN).Start(*run_));
    return Trainer(0).task->index().files_size();
  };
  EXPECT_EQ(at_once("c0", [] {}), 4);
  EXPECT_EQ(at_once(columns, [] {}), 1);
  EXPECT_EQ(at_once("c0", [&] { config_.job_dir += std::string(700, 'x'); }), 2);
  const auto as_parquet = [&] {
    pb::Manifest manifest = run_->state.baseline();
    manifest.mutable_job()->mutable_data()->set_format("parquet");
    run_->state.Rebase(std::move(manifest));
  };
  EXPECT_EQ(at_once("c0", as_parquet), 1);
}

TEST_F(PhaseTest, ListingFailsIfTheSegmentIsGone) {
  OpenDays();
  Must(storage_.Remove(dir_.path() + "/day0.csv"));
  EXPECT_THAT(Pass(phase::Listing()), IsMistake("list it in data.exclude"));
  EXPECT_EQ(run_->data.pending().size(), 3);
}

TEST_F(PhaseTest, IndexingSharesOutTheFiles) {
  Open({"data.train=day*.csv"});
  Must(Index());
  EXPECT_EQ(tasks_.size(), 3);
  EXPECT_EQ(run_->data.EndStep(), 30);
}

TEST_F(PhaseTest, IndexingRefusesAJobWithNoRows) {
  Open();
  EXPECT_THAT(Index(pb::TRAIN, /*rows=*/0), IsMistake("hold no rows"));
}

TEST_F(PhaseTest, PollingPicksTheEarliestStateWhichIsThenHandedOver) {
  Open();
  GetReady();
  run_->Regroup();
  ASSERT_EQ(NextStep(), Plan::kPollTrainers);
  Must(Pass(phase::Polling(), [&](const Seat& seat, auto&, pb::TaskResult& result) {
    *result.mutable_held() = run_->recovery.term();
    result.mutable_report()->mutable_progress()->set_step(3 - seat.rank);
  }));
  ASSERT_EQ(NextStep(), Plan::kHandOver);
  Must(Pass(phase::HandingOver(), [](const Seat& seat, const pb::Task& task, auto& result) {
    EXPECT_EQ(seat.rank, 1);
    result.mutable_part()->set_name(task.save().part());
  }));
  Must(Pass(phase::Loading()));
  const pb::LoadTask& load = tasks_[0].load();
  EXPECT_TRUE(load.keep_tables());
  EXPECT_EQ(load.manifest().progress().step(), 2);
  EXPECT_THAT(load.manifest().parts(0).name(), HasSubstr("step2-handover"));
  EXPECT_EQ(NextStep(), Plan::kNone);
}

TEST_F(PhaseTest, PollingThatFindsNoStateOfTheViewLeadsToTheCheckpoint) {
  Open();
  GetReady();
  SetStep(3);
  run_->Regroup();
  Must(Pass(phase::Polling()));
  ASSERT_EQ(NextStep(), Plan::kFromCheckpoint);
  Must(Pass(phase::Loading()));
  EXPECT_FALSE(tasks_[0].load().keep_tables());
  EXPECT_EQ(tasks_[0].term().view(), 2);
  EXPECT_EQ(run_->state.step(), 0);
}

TEST_F(PhaseTest, AsyncTrainersAreNotPolled) {
  Open({"train.mode=async"});
  GetReady();
  run_->Regroup();
  EXPECT_EQ(NextStep(), Plan::kKeepTables);
}

TEST_F(PhaseTest, TrainingRunsToTheNextCheckpointAndPausesForAStop) {
  Open();
  GetReady();
  SetStep(5);
  phase::Training training;
  Must(training.Start(*run_));
  EXPECT_FALSE(training.WantsPause(*run_));
  EXPECT_THAT(training.Lease(*run_, Trainer(0)), Fails(StatusCode::kAborted, "void"));
  run_->requests.stop_signal = 2;
  EXPECT_TRUE(training.WantsPause(*run_));
  Must(Complete(training));
  ASSERT_EQ(tasks_.size(), 2);
  EXPECT_EQ(tasks_[1].train().until_step(), 8);
}

TEST_F(PhaseTest, AsyncTrainingGrantsStepsUpToTheNextCheckpoint) {
  Open({"train.mode=async"});
  GetReady();
  phase::Training training;
  Must(training.Start(*run_));
  for (int step = 0; step < 4; ++step) {
    pb::CommitRequest request;
    request.set_batch(Must(training.Lease(*run_, Trainer(0))).begin());
    request.set_attempt(step);
    request.set_pulled_steps(step);
    EXPECT_EQ(Must(training.Commit(*run_, Trainer(0), request)).last(), step == 3);
  }
  EXPECT_EQ(run_->state.step(), 4);
}

TEST_F(PhaseTest, TrainingHasTheNextSegmentIndexedAheadOnce) {
  OpenDays();
  Must(Pass(phase::Listing()));
  GetReady();
  Must(Pass(phase::Training()));
  ASSERT_EQ(tasks_[0].train().index_ahead_size(), 1);
  EXPECT_THAT(tasks_[0].train().index_ahead(0).path(), EndsWith("day1.csv"));
  Must(Pass(phase::Training()));
  EXPECT_EQ(tasks_[0].train().index_ahead_size(), 0);
}

TEST_F(PhaseTest, MeasuringDecidesOnAnIncrementUnlessACutWasCalledOff) {
  Open();
  GetReady();
  SetStep(4);
  Must(Pass(phase::Measuring(), [](auto&, const pb::Task& task, pb::TaskResult& result) {
    EXPECT_EQ(task.poll().steps(), 4);
    result.mutable_report()->set_table_rows(100);
    result.mutable_report()->set_changed_rows(1);
  }));
  Must(Pass(phase::Cutting()));
  EXPECT_THAT(tasks_[0].save().part(), EndsWith("step4-dense"));
  EXPECT_THAT(tasks_[1].save().part(), EndsWith("step4-changes0"));
  phase::Cutting::Cancel(*run_);
  WriteParts();
  EXPECT_EQ(run_->CutStep(), 0);
  Must(Pass(phase::Cutting()));
  EXPECT_THAT(tasks_[1].save().part(), EndsWith("step4-tables0"));
  WriteParts();
  EXPECT_EQ(run_->state.committed().progress().step(), 4);
}

TEST_F(PhaseTest, EvaluatingCountsARepeatedBadRowOnceAndFinishesATrainedJob) {
  Open({"data.eval=eval.csv"});
  GetReady();
  SetStep(10);
  Must(Index(pb::EVAL));
  phase::Evaluating evaluating;
  Must(evaluating.Start(*run_));
  pb::RejectRequest request;
  request.set_sequence(1);
  request.add_rows()->set_reason("bad");
  for (int repeat = 0; repeat < 3; ++repeat) Must(evaluating.Reject(*run_, Trainer(0), request));
  Must(Complete(evaluating));
  EXPECT_EQ(Read("rejected.tsv"), dir_.path() + "/eval.csv\t0\tbad\n");
  EXPECT_TRUE(run_->ending.is_finished);
}

TEST_F(PhaseTest, SurveyingTakesAllRowsIfASampleLooksWrong) {
  Open({"data={order: by_partition, survey_rows: 1000}"});
  Must(Pass(phase::Listing()));
  Must(Index(pb::TRAIN, /*rows=*/5000));
  Must(Pass(phase::Loading()));
  const Answer all_negative = [](auto&, auto&, pb::TaskResult& result) {
    result.mutable_survey()->set_rows(1000);
    result.mutable_survey()->add_label_sums(0);
  };
  for (const bool is_whole : {false, true}) {
    Must(Pass(phase::Surveying(), all_negative));
    EXPECT_EQ(tasks_[0].evaluate().is_whole(), is_whole);
    EXPECT_EQ(CurrentPartition(run_->state.baseline()).has_survey(), is_whole);
  }
  EXPECT_THAT(Read("partitions.jsonl"), HasSubstr("every label is 0"));
  EXPECT_THAT(Pass(phase::Training()), Fails(StatusCode::kFailedPrecondition, "looks wrong"));
}

TEST_F(PhaseTest, ClosingWritesTheSummaryBeforeItLetsTheMembersGo) {
  Open();
  GetReady();
  run_->End(Mistake("the first cause"));
  run_->End(Mistake("the second cause"));
  Must(phase::Closing::Start(*run_));
  EXPECT_FALSE(run_->roster.AnyTask());
  Must(RunChores());
  EXPECT_THAT(Read("summary.json"), HasSubstr("the first cause"));
  EXPECT_TRUE(Trainer(0).task.value_or(pb::Task()).has_exit());
}

}  // namespace
}  // namespace oarlock
