#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "checkpoint/store.h"
#include "data/lanes.h"
#include "master/outage.h"
#include "master/reject_log.h"
#include "master/roster.h"
#include "master/summary.h"

namespace oarlock {

struct MasterConfig {
  std::string job_dir;
  pb::Job job;
  // Used only for a new job: a resumed one keeps its program and its list of files.
  pb::Model model;
  std::vector<std::string> train_files;
  std::vector<std::string> eval_files;
  int trainers = 1;
  int pservers = 1;
};

// The master's logic. It waits for nobody and owns no thread; it is not thread-safe.
//
// A job goes through phases. A phase gives tasks to members, and the next starts when all are done:
//
//   gathering -> indexing -> loading -> (training <-> saving) -> indexing -> evaluating -> ended
//
// When a member or a link fails, the job starts a new view and goes back to gathering, and so to
// the last checkpoint. The master has no part in a step. master.cc has the calls and failures, and
// phases.cc the phases.
class Master final : public MasterApi {
 public:
  // Claims a generation, which fences any earlier master of the folder.
  static StatusOr<std::unique_ptr<Master>> Start(MasterConfig config, Storage* storage,
                                                 Clock* clock);

  StatusOr<pb::JoinReply> Join(const pb::JoinRequest& request) override;
  StatusOr<pb::HeartbeatReply> Heartbeat(const pb::HeartbeatRequest& request) override;
  StatusOr<pb::Task> NextTask(const pb::Caller& caller) override;
  StatusOr<pb::Empty> FinishTask(const pb::TaskResult& result) override;
  StatusOr<pb::DealReply> Deal(const pb::DealRequest& request) override;
  StatusOr<pb::Empty> Reject(const pb::RejectRequest& request) override;
  StatusOr<pb::RendezvousReply> Rendezvous(const pb::RendezvousRequest& request) override;
  StatusOr<pb::Empty> Stop(const pb::StopRequest& request) override;
  StatusOr<pb::JobStatus> GetStatus(const pb::Empty& request) override;

  // Acts on the passing of time. Call it several times a second.
  void Tick();

  // Rises whenever a member is given a task.
  int64_t tasks_given() const { return tasks_given_; }
  // True once the job has ended and its members know, or have had time to.
  bool Done() const;
  // Once done: the job's exit status, or its error.
  StatusOr<int> Outcome() const;

 private:
  enum class Phase : uint8_t {
    kGathering,
    kIndexing,
    kLoading,
    kTraining,
    kSaving,
    kEvaluating,
    kEnded
  };

  Master(MasterConfig config, Storage* storage, Clock* clock, BadRowLimit limit);

  StatusOr<Seat*> Find(const pb::Caller& caller);
  void Note(Seat& seat, int64_t task, const pb::Report& report);
  std::string State() const;
  Status CheckMembers(double now_seconds);
  void Regroup(const std::string& cause);
  void End(const Status& error);
  Summary Summarize();

  // Starts phases until one has to wait.
  void Advance();
  Status StartNextPhase();
  pb::Task& Give(Seat& seat);
  void Accept(Seat& seat, const pb::Task& task, const pb::TaskResult& result);
  Status StartIndexing(pb::Split split);
  void GiveNextFile(Seat& seat);
  Status FinishIndexing();
  Status StartLoading();
  Status StartSaving();
  Status FinishSaving();
  Status GoOn();
  int64_t TotalSteps() const;

  MasterConfig config_;
  Storage* storage_;
  Clock* clock_;
  CheckpointStore store_;
  Roster roster_;
  RejectLog rejects_;
  OutageBook outages_;

  pb::Term term_;
  Phase phase_ = Phase::kGathering;
  int64_t tasks_given_ = 0;
  int64_t void_below_ = 0;
  std::map<std::string, std::string> rendezvous_;

  // The last checkpoint, which has no parts before the first; and the next, as it takes shape.
  pb::Manifest committed_;
  pb::Manifest next_;
  double recent_loss_ = 0;

  pb::Split indexed_split_ = pb::TRAIN;
  std::vector<pb::FileIndex> indexes_;
  int files_given_ = 0;
  std::map<pb::Split, Dealer> dealers_;
  DataFiles eval_files_;
  std::vector<pb::BinaryMetricsState> eval_parts_;  // By trainer.
  std::optional<BinaryMetrics> eval_;

  bool pause_ = false;
  int stop_signal_ = 0;
  bool finished_ = false;
  Status error_;

  int64_t rows_at_start_ = 0;
  std::optional<double> indexing_seconds_;  // When each of these last happened.
  double trained_seconds_ = 0;
  double saved_seconds_ = 0;
  double ticked_seconds_ = 0;
  double ended_seconds_ = 0;
};

}  // namespace oarlock
