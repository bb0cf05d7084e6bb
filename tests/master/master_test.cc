// The master, through the calls that members make. The members here only claim to do their tasks.
#include "master/master.h"

#include <csignal>

#include "base/log.h"
#include "base/version.h"
#include "kernels/registry.h"
#include "preflight/preflight.h"
#include "runtime/member_threads.h"
#include "tests/master/hand_clock.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Runs the master's chores after each call, unless storage is to be slow.
class DrivenMaster final : public MasterForwarder<DrivenMaster> {
 public:
  explicit DrivenMaster(std::unique_ptr<Master> master) : master_(std::move(master)) {}

  template <typename Request, typename Reply>
  StatusOr<Reply> Forward(StatusOr<Reply> (MasterApi::*method)(const Request&),
                          const Request& request) {
    StatusOr<Reply> reply = (*master_.*method)(request);
    RunChores();
    return reply;
  }
  void Tick() {
    master_->Tick();
    RunChores();
  }
  bool Done() { return master_->Done(); }
  StatusOr<int> Outcome() const { return master_->Outcome(); }

  void StallStorage(bool is_stalled) {
    is_stalled_ = is_stalled;
    RunChores();
  }

 private:
  void RunChores() {
    while (running_ != nullptr || master_->has_chore()) {
      if (running_ == nullptr) running_ = master_->TakeChore();
      if (is_stalled_) return;
      master_->FinishChore(std::exchange(running_, nullptr)());
    }
  }

  std::unique_ptr<Master> master_;
  Chores::Chore running_;
  bool is_stalled_ = false;
};

// The job has ten steps, and a checkpoint after every four.
class MasterTest : public testing::Test {
 protected:
  static constexpr int kRows = 40;

  struct FakeMember {
    pb::Caller caller;
    pb::Term term;  // That it last loaded.
    pb::Progress progress;
  };

  void SetUp() override { Must(LogToFile("/dev/null")); }

  void StartMaster(int trainers) {
    dir_.Write("rows.csv", "y,a\n1,x\n");
    const std::string job_file = dir_.Write("job.yaml", R"(
      data: {train: rows.csv, label: y, sparse: [a]}
      train: {epochs: 1, batch_size: 4, lanes: 4}
      checkpoint: {every_steps: 4}
      recovery: {silence_seconds: 2, grace_seconds: 10, step_seconds: 50}
    )");
    const JobRequest request{job_file, {}, dir_.path() + "/out", trainers, 1};
    config_ = Must(Preflight(request, BuiltinOps(), storage_)).config;
    config_.build_model = nullptr;  // The members here make no study.
    master_ = std::make_unique<DrivenMaster>(Must(Master::Start(config_, &storage_, &clock_)));
  }

  void StartJob(int trainers) {
    StartMaster(trainers);
    for (int index = 0; index < trainers; ++index) Join(pb::TRAINER, index);
    Join(pb::PSERVER, 0);
  }

  // A new process takes the place.
  void Join(pb::Role role, int index) {
    members_[Cat(RoleName(role), index)] = {Must(master_->Join(Request(role, index))).caller()};
  }

  static pb::JoinRequest Request(pb::Role role, int index) {
    pb::JoinRequest request = Identity("", role, index, "");
    request.set_protocol(kProtocolVersion);
    request.set_version(kVersion);
    return request;
  }

  pb::Task TaskOf(const std::string& name) {
    return Must(master_->NextTask(members_.at(name).caller));
  }

  // Does the member's task, and returns what it would tell the master.
  pb::TaskResult Do(const std::string& name) {
    const pb::Task task = TaskOf(name);
    FakeMember& member = members_.at(name);
    pb::TaskResult result;
    *result.mutable_caller() = member.caller;
    result.set_task(task.id());
    if (task.has_index()) {
      pb::DataFile& file = *result.add_indexes()->mutable_file();
      file.set_path(task.index().files(0).path());
      file.set_rows(kRows);
      file.set_stamp("stamp");
    } else if (task.has_load()) {
      member.term = task.term();
      member.progress = task.load().manifest().progress();
    } else if (task.has_train()) {
      while (member.progress.step() < task.train().until_step())
        AdvancePosition(config_.job.train(), kRows, member.progress);
      member.progress.set_rows_trained(4 * member.progress.step());
    } else if (task.has_poll()) {
      *result.mutable_held() = member.term;
    } else if (task.has_save()) {
      result.mutable_part()->set_name(task.save().part());
      if (!task.save().for_handover()) unwritten_.push_back(result);
    }
    *result.mutable_report()->mutable_progress() = member.progress;
    return result;
  }

  void FinishWriting(const Status& status = OkStatus()) {
    for (pb::TaskResult& result : std::exchange(unwritten_, {})) {
      result.set_written(true);
      *result.mutable_failure() = ToFailure(status);
      Must(master_->FinishTask(result));
    }
  }

  // Does tasks until a member has one that `is_awaited`, which is returned undone.
  pb::Task RunUntil(const std::function<bool(const pb::Task&)>& is_awaited) {
    for (int round = 0; round < 100; ++round) {
      FinishWriting();
      for (const auto& [name, member] : members_) {
        pb::Task task = TaskOf(name);
        if (is_awaited(task)) return task;
        if (task.id() != 0) Must(master_->FinishTask(Do(name)));
      }
    }
    throw std::runtime_error("the task never came; " + JobStatus().DebugString());
  }

  void RunUntilTraining(int64_t until_step) {
    RunUntil([&](const pb::Task& task) { return task.train().until_step() == until_step; });
  }

  StatusOr<int> RunToTheEnd() {
    RunUntil(&pb::Task::has_exit);
    for (const auto& [name, member] : members_) EXPECT_TRUE(TaskOf(name).has_exit()) << name;
    EXPECT_TRUE(master_->Done());
    return master_->Outcome();
  }

  StatusOr<pb::HeartbeatReply> Beat(const pb::Caller& caller) {
    pb::HeartbeatRequest request;
    *request.mutable_caller() = caller;
    return master_->Heartbeat(request);
  }

  // Time passes, in which the members do nothing but beat.
  void Wait(double seconds) {
    for (const double end = clock_.NowSeconds() + seconds; clock_.NowSeconds() < end;) {
      clock_.Sleep(0.5);
      for (const auto& [name, member] : members_) Must(Beat(member.caller));
      master_->Tick();
    }
  }

  void Fail(const std::string& name, const Status& status, const std::string& damaged_part = "") {
    pb::TaskResult result = Do(name);
    *result.mutable_failure() = ToFailure(status);
    result.mutable_failure()->set_damaged_part(damaged_part);
    Must(master_->FinishTask(result));
  }

  pb::JobStatus JobStatus() { return Must(master_->GetStatus({})); }

  TempDir dir_;
  LocalStorage storage_;
  HandClock clock_;
  MasterConfig config_;
  std::unique_ptr<DrivenMaster> master_;
  std::map<std::string, FakeMember> members_;  // By names like trainer0.
  std::vector<pb::TaskResult> unwritten_;      // Of saves in the background.
};

TEST_F(MasterTest, ACalmJobSavesAtItsStartAtEachPeriodAndAtItsEnd) {
  StartJob(/*trainers=*/1);
  std::vector<std::string> story;
  RunUntil([&](const pb::Task& task) {
    if (task.has_train()) story.push_back(Cat("train to ", task.train().until_step()));
    if (task.save().part().ends_with("dense")) story.push_back(Cat("save ", task.save().step()));
    return task.has_exit();
  });
  EXPECT_THAT(story, ElementsAre("save 0", "train to 4", "save 4", "train to 8", "save 8",
                                 "train to 10", "save 10"));
  EXPECT_EQ(Must(RunToTheEnd()), 0);
  EXPECT_EQ(JobStatus().state(), "finished");
  EXPECT_EQ(JobStatus().checkpoint_step(), 10);
}

TEST_F(MasterTest, EachLaneHasOneTrainer) {
  StartJob(/*trainers=*/3);
  RunUntil(&pb::Task::has_load);
  std::vector<int> lanes;
  for (const char* name : {"trainer0", "trainer1", "trainer2"}) {
    const pb::LoadTask load = TaskOf(name).load();
    EXPECT_FALSE(load.lanes().empty()) << name;
    lanes.insert(lanes.end(), load.lanes().begin(), load.lanes().end());
  }
  EXPECT_THAT(lanes, ElementsAre(0, 1, 2, 3));
}

TEST_F(MasterTest, TrainingGoesOnWhileACheckpointIsWrittenWhichCountsOnlyWhenWhole) {
  StartJob(/*trainers=*/1);
  RunUntil([](const pb::Task& task) { return task.save().step() == 4; });
  for (const char* name : {"trainer0", "pserver0"}) Must(master_->FinishTask(Do(name)));
  EXPECT_EQ(TaskOf("trainer0").train().until_step(), 8);
  const pb::TaskResult last = unwritten_.back();
  unwritten_.pop_back();
  FinishWriting();
  EXPECT_EQ(JobStatus().checkpoint_step(), 0);
  unwritten_ = {last};
  FinishWriting();
  EXPECT_EQ(JobStatus().checkpoint_step(), 4);
}

TEST_F(MasterTest, ARollbackWaitsForTheCommitThatIsUnderWay) {
  StartJob(/*trainers=*/1);
  RunUntilTraining(8);
  master_->StallStorage(true);
  FinishWriting();
  Join(pb::PSERVER, 0);
  Wait(5);
  EXPECT_EQ(JobStatus().checkpoint_step(), 0);
  EXPECT_EQ(TaskOf("pserver0").id(), 0);
  master_->StallStorage(false);
  EXPECT_EQ(TaskOf("pserver0").load().manifest().progress().step(), 4);
  EXPECT_EQ(Must(RunToTheEnd()), 0);
}

TEST_F(MasterTest, AJobHasNotEndedUntilItsSummaryIsWritten) {
  StartJob(/*trainers=*/1);
  RunUntil([](const pb::Task& task) { return task.save().step() == 10; });
  for (const char* name : {"trainer0", "pserver0"}) Must(master_->FinishTask(Do(name)));
  master_->StallStorage(true);
  FinishWriting();
  Wait(5);
  EXPECT_EQ(JobStatus().state(), "running");
  EXPECT_FALSE(TaskOf("trainer0").has_exit());
  master_->StallStorage(false);
  EXPECT_EQ(JobStatus().state(), "finished");
  Must(storage_.Stat(SummaryPath(config_.job_dir)));
}

TEST_F(MasterTest, AStorageThatNeverAnswersEndsTheJob) {
  StartJob(/*trainers=*/1);
  RunUntilTraining(4);
  master_->StallStorage(true);
  Wait(1);
  // The master's own pause does not count.
  clock_.Sleep(1000);
  for (const char* name : {"trainer0", "pserver0"}) TaskOf(name);
  Wait(55);
  EXPECT_EQ(JobStatus().state(), "running");
  Wait(10);
  EXPECT_TRUE(TaskOf("trainer0").has_exit());
  EXPECT_TRUE(master_->Done());
  master_->StallStorage(false);
  EXPECT_THAT(master_->Outcome(), Fails(StatusCode::kDeadlineExceeded, "has taken more than 60 s"));
}

TEST_F(MasterTest, AFencedMasterWritesNothingThatItHadQueued) {
  StartJob(/*trainers=*/1);
  RunUntilTraining(4);
  master_->StallStorage(true);
  pb::ScaleRequest scale;
  scale.set_trainers(2);
  Must(master_->Scale(scale));
  const auto successor = Must(Master::Start(config_, &storage_, &clock_));
  // No time passes, so the master's last look at its claim is as recent as can be.
  master_->StallStorage(false);
  EXPECT_THAT(master_->Outcome(), Fails(StatusCode::kPermissionDenied, "has taken over"));
  for (const char* name : {"/sizes.json", "/summary.json"})
    EXPECT_FALSE(storage_.Stat(config_.job_dir + name).ok()) << name;
}

TEST_F(MasterTest, APartThatCannotBeWrittenEndsTheJobAtTheLastCheckpoint) {
  StartJob(/*trainers=*/1);
  RunUntilTraining(8);
  ASSERT_FALSE(unwritten_.empty());
  FinishWriting(absl::ResourceExhaustedError("the disk is full"));
  EXPECT_THAT(RunToTheEnd(), Fails(StatusCode::kResourceExhausted, "the disk is full"));
  EXPECT_EQ(JobStatus().checkpoint_step(), 0);
}

TEST_F(MasterTest, ARepeatedResultDoesNotFinishTheNextTask) {
  StartJob(/*trainers=*/1);
  RunUntilTraining(4);
  const pb::TaskResult result = Do("trainer0");
  Must(master_->FinishTask(result));
  RunUntilTraining(8);
  Must(master_->FinishTask(result));
  EXPECT_EQ(TaskOf("trainer0").train().until_step(), 8);
}

TEST_F(MasterTest, FullTablesAreForgottenIfThePserversNoLongerSaySoAfterARegrouping) {
  StartJob(/*trainers=*/2);
  RunUntilTraining(8);
  pb::TaskResult result = Do("trainer1");
  result.mutable_report()->set_tables_full(true);
  Must(master_->FinishTask(result));
  Join(pb::TRAINER, 0);
  RunUntil(&pb::Task::has_load);
  ASSERT_TRUE(TaskOf("pserver0").load().keep_tables());
  EXPECT_EQ(Must(RunToTheEnd()), 0);
}

TEST_F(MasterTest, AReplacedTrainerIsFencedAndTheOtherHandsItsStateOver) {
  StartJob(/*trainers=*/2);
  RunUntilTraining(8);
  const int64_t task = TaskOf("trainer1").id();
  const pb::Caller old = members_["trainer0"].caller;
  members_["trainer1"].progress.set_step(6);
  Join(pb::TRAINER, 0);
  EXPECT_THAT(Beat(old), Fails(StatusCode::kPermissionDenied, "taken this one's place"));
  EXPECT_GT(Must(Beat(members_["trainer1"].caller)).void_below(), task);
  EXPECT_EQ(JobStatus().state(), "recovering");
  const pb::LoadTask load = RunUntil(&pb::Task::has_load).load();
  EXPECT_TRUE(load.keep_tables());
  EXPECT_EQ(load.manifest().progress().step(), 6);
  EXPECT_THAT(load.manifest().parts(0).name(), HasSubstr("handover"));
  EXPECT_EQ(Must(RunToTheEnd()), 0);
}

TEST_F(MasterTest, AReplacedPserverTakesTheJobBackToTheCheckpoint) {
  StartJob(/*trainers=*/2);
  RunUntilTraining(8);
  FinishWriting();
  members_["trainer1"].progress.set_step(6);
  Join(pb::PSERVER, 0);
  const pb::LoadTask load = RunUntil(&pb::Task::has_load).load();
  EXPECT_FALSE(load.keep_tables());
  EXPECT_EQ(load.manifest().progress().step(), 4);
  EXPECT_EQ(Must(RunToTheEnd()), 0);
}

TEST_F(MasterTest, ADamagedPartTakesTheJobBackOneCheckpointMore) {
  StartJob(/*trainers=*/1);
  RunUntilTraining(8);
  FinishWriting();
  Join(pb::PSERVER, 0);
  const std::string part = TaskOf("pserver0").load().manifest().parts(0).name();
  Fail("pserver0", absl::DataLossError("it is damaged"), part);
  EXPECT_EQ(TaskOf("pserver0").load().manifest().progress().step(), 0);
  EXPECT_THAT(JobStatus().warnings(),
              ElementsAre("it is damaged; going back to the checkpoint at step 0"));
}

TEST_F(MasterTest, ATransientFailureIsTriedAgainButNotForEver) {
  StartJob(/*trainers=*/1);
  int failures = 0;
  for (; failures < 20 && JobStatus().state() != "failed"; ++failures) {
    RunUntil(&pb::Task::has_load);
    Fail("trainer0", absl::UnavailableError("no route"));
  }
  EXPECT_GT(failures, 12);
  EXPECT_THAT(master_->Outcome(), Fails(StatusCode::kUnavailable, "last, trainer 0: no route"));
}

TEST_F(MasterTest, AnyOtherFailureEndsTheJobWithItsCause) {
  StartJob(/*trainers=*/2);
  RunUntilTraining(4);
  Fail("trainer1", Mistake("the loss is not finite"));
  EXPECT_THAT(RunToTheEnd(), IsMistake("the loss is not finite"));
}

TEST_F(MasterTest, ASilentTrainerIsLeftOutAfterTheGracePeriod) {
  StartJob(/*trainers=*/2);
  RunUntilTraining(8);
  FinishWriting();
  members_.erase("trainer0");
  Wait(12);
  EXPECT_EQ(TaskOf("trainer1").id(), 0);
  Wait(2);
  RunUntil(&pb::Task::has_load);
  EXPECT_THAT(TaskOf("trainer1").load().lanes(), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(JobStatus().warnings(), ElementsAre(HasSubstr("trainer 0 fell silent")));
}

TEST_F(MasterTest, APserverThatNeverJoinsEndsTheJob) {
  StartMaster(/*trainers=*/1);
  Join(pb::TRAINER, 0);
  Wait(10);
  EXPECT_EQ(JobStatus().state(), "starting");
  EXPECT_EQ(TaskOf("trainer0").id(), 0);
  Wait(1);
  EXPECT_THAT(RunToTheEnd(), Fails(StatusCode::kUnavailable, "pserver 0 did not join within 10 s"));
}

TEST_F(MasterTest, TimeInWhichTheMasterStoodStillCountsAgainstNobody) {
  StartJob(/*trainers=*/1);
  RunUntilTraining(4);
  clock_.Sleep(1000);
  master_->Tick();
  EXPECT_EQ(JobStatus().state(), "running");
}

TEST_F(MasterTest, AMemberThatBeatsButNeverTakesItsTaskEndsTheJob) {
  StartJob(/*trainers=*/1);
  Wait(50);
  EXPECT_EQ(JobStatus().state(), "starting");
  Wait(5);
  EXPECT_TRUE(master_->Done());
  EXPECT_THAT(master_->Outcome(), Fails(StatusCode::kDeadlineExceeded, "trainer 0 is alive, but"));
}

TEST_F(MasterTest, AStopPausesTrainingAndSavesTheStepThatWasReached) {
  StartJob(/*trainers=*/1);
  RunUntilTraining(4);
  pb::StopRequest stop;
  stop.set_signal(SIGINT);
  Must(master_->Stop(stop));
  pb::TaskResult result = Do("trainer0");
  EXPECT_EQ(Must(Beat(result.caller())).pause(), result.task());
  result.mutable_report()->mutable_progress()->set_step(3);
  Must(master_->FinishTask(result));
  EXPECT_EQ(Must(RunToTheEnd()), 128 + SIGINT);
  EXPECT_EQ(JobStatus().state(), "stopped");
  EXPECT_EQ(JobStatus().checkpoint_step(), 3);
}

TEST_F(MasterTest, ANewMasterFencesTheOldOneAndGoesOnFromTheCheckpointAtTheLastSize) {
  StartJob(/*trainers=*/1);
  RunUntilTraining(8);
  FinishWriting();
  pb::ScaleRequest scale;
  scale.set_trainers(2);
  Must(master_->Scale(scale));
  const pb::Caller trainer = members_["trainer0"].caller;
  auto successor = std::make_unique<DrivenMaster>(Must(Master::Start(config_, &storage_, &clock_)));
  clock_.Sleep(1);
  master_->Tick();
  EXPECT_THAT(Beat(trainer), Fails(StatusCode::kUnavailable, "another master has taken over"));
  EXPECT_THAT(master_->Outcome(), Fails(StatusCode::kPermissionDenied, "has taken over"));

  master_ = std::move(successor);
  EXPECT_THAT(Beat(trainer), Fails(StatusCode::kNotFound, "joined another master"));
  for (const int index : {0, 1}) Join(pb::TRAINER, index);
  Join(pb::PSERVER, 0);
  const pb::LoadTask load = RunUntil(&pb::Task::has_load).load();
  EXPECT_EQ(load.manifest().progress().step(), 4);
  EXPECT_EQ(load.trainers(), 2);
}

TEST_F(MasterTest, AJoinThatDoesNotFitIsRefusedWithTheCause) {
  StartJob(/*trainers=*/1);
  EXPECT_THAT(master_->Join(Request(pb::TRAINER, 1)), IsMistake("there is no index 1"));
  EXPECT_THAT(master_->Join(Request(pb::MASTER, 0)), IsMistake("only trainers and pservers"));
  EXPECT_THAT(master_->Join(Request(pb::TRAINER, -1)),
              Fails(StatusCode::kUnavailable, "has all its trainers"));
  pb::JoinRequest request = Request(pb::TRAINER, 0);
  request.set_job_dir("/elsewhere");
  EXPECT_THAT(master_->Join(request), IsMistake("runs another job"));
  request.set_version("0.0.1");
  EXPECT_THAT(master_->Join(request), IsMistake(", not 0.0.1; run one release"));
  request.set_protocol(kProtocolVersion + 1);
  EXPECT_THAT(master_->Join(request), IsMistake("run one release"));
  EXPECT_EQ(Must(RunToTheEnd()), 0);
}

}  // namespace
}  // namespace oarlock
