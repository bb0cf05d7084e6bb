#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "data/features/fit.h"
#include "data/files/partitions.h"
#include "data/order/lanes.h"
#include "job/schedule.h"
#include "master/id_book.h"
#include "master/ledger.h"
#include "master/metrics_log.h"
#include "master/outage.h"
#include "master/reject_log.h"
#include "master/saver.h"
#include "master/summary.h"

namespace oarlock {

// The checkpoint that a new job takes its first values from.
struct WarmStart {
  std::string checkpoint_dir;
  pb::Manifest manifest;
  // Looks the parent up anew. If it is running, it may have removed that checkpoint by now.
  std::function<StatusOr<pb::Manifest>()> find_again;
};

struct MasterConfig {
  std::string job_dir;
  pb::Job job;
  // Used only for a new job: a resumed one keeps its program and its list of files.
  pb::Model model;
  std::vector<std::string> train_files;
  std::vector<std::string> eval_files;
  Sizes sizes;
  // Is given the job once its rows have decided what was left open. May be null.
  std::function<Status(const pb::Job&)> record_job;
  std::optional<WarmStart> parent;
  // For a job that goes by partition, in place of `train_files`: the files of an entry.
  std::function<StatusOr<std::vector<std::string>>(const std::string&)> list_files;
  // Gives a manifest's files and partitions the paths that they have now, and returns the
  // partitions that are to follow them.
  std::function<StatusOr<std::vector<NextPartition>>(pb::Manifest&)> follow_data =
      [](pb::Manifest&) { return std::vector<NextPartition>(); };
  std::vector<std::string> warnings;  // For the summary.
};

// The master's logic. It waits for nobody and owns no thread; it is not thread-safe.
//
// A job goes through phases. A phase gives tasks to members, and the next starts when all are done:
//
//   gathering -> indexing -> loading -> resting -> indexing -> evaluating -> resting or ended
//   gathering -> holding -> handing over -> loading
//   resting -> training -> resting -> measuring -> cutting -> resting
//   resting -> gathering -> indexing -> ... -> resting -> surveying -> resting, for each partition
//
// When a member or a link fails, or the members are to change, the job goes back to gathering. It
// then goes on from the state that the members still hold, or else from the last checkpoint. The
// master has no part in a sync step. master.cc has the calls, members.cc who comes and goes,
// views.cc the way from gathering to resting, indexing.cc and evaluating.cc those phases,
// partitions.cc the turns of partitions, and phases.cc the rest.
class Master final : public MasterApi {
 public:
  // Claims a generation, which fences any earlier master of the folder.
  static StatusOr<std::unique_ptr<Master>> Start(MasterConfig config, Storage* storage,
                                                 Clock* clock);

#define OARLOCK_OVERRIDE(Method, Request, Reply) \
  StatusOr<pb::Reply> Method(const pb::Request& request) override;
  OARLOCK_MASTER_METHODS(OARLOCK_OVERRIDE)
#undef OARLOCK_OVERRIDE

  // Acts on the passing of time. Call it several times a second.
  void Tick();

  // Ends the job, once a checkpoint that is being written is committed. The first cause counts.
  void End(const Status& error);

  // Rises whenever a member is given a task.
  int64_t tasks_given() const { return tasks_given_; }
  // True once the job has ended and its members know, or have had time to.
  bool Done();
  // Once done: the job's exit status, or its error.
  StatusOr<int> Outcome() const;

 private:
  enum class Phase : uint8_t {
    kGathering,
    kIndexing,
    kHolding,
    kHandingOver,
    kLoading,
    kResting,
    kTraining,
    kMeasuring,
    kCutting,
    kEvaluating,
    kSurveying,
    kEnding,  // A checkpoint is still being written.
    kEnded
  };

  // The dense state that a trainer holds.
  struct Held {
    Seat* seat;
    pb::Progress progress;
  };

  Master(MasterConfig config, const Sizes& sizes, Storage* storage, Clock* clock,
         BadRowLimit limit);

  bool is_ending() const { return phase_ == Phase::kEnding || phase_ == Phase::kEnded; }
  bool is_async() const { return IsAsync(config_.job); }
  int64_t step() const { return now_.progress().step(); }
  int64_t FirstStep() const { return CurrentPartition(now_).first_step(); }

  // master.cc
  Status CheckOwnsJob();
  StatusOr<Seat*> Find(const pb::Caller& caller);
  StatusOr<Seat*> FindTraining(const pb::Caller& caller, int64_t task);
  void Note(Seat& seat, int64_t task, const pb::Report& report);
  void Fail(Seat& seat, const pb::Task& task, const pb::Failure& failure);
  void EndUnlessOk(const Status& status);
  std::string State() const;

  // watching.cc
  void Warn(const std::string& text);
  void WarnUnlessOk(const Status& status);
  void TakeNotes(const pb::Caller& caller, const pb::Report& report, const pb::Notes& notes);
  void NoteLoss(int64_t steps, double loss);
  void NoteLastLoss();
  void NotePhase();
  Status WriteResults();
  Summary Summarize();

  // members.cc
  Status CheckJoin(const pb::JoinRequest& request) const;
  Status CheckMembers(double now_seconds);
  Status GiveUpOn(Seat& seat);
  Status RecordSizes(const Sizes& sizes);
  void Lose(Seat& seat, bool with_its_state, const std::string& cause);
  void Regroup(const Seat& blamed, const std::string& cause);
  void Gather();

  // views.cc
  Status OpenCheckpoint();
  Status OpenIds();
  Status FollowParent(const Status& failure);
  void TakeCommitted();
  Status StartView();
  Status StartHandover();
  Status StartLoading();
  Status FinishLoading();

  // indexing.cc
  Status StartIndexing(pb::Split split);
  pb::IndexTask IndexTaskOf(pb::Split split, const std::string& path, int file) const;
  void GiveNextFile(Seat& seat);
  void AcceptIndex(Seat& seat, pb::FileIndex index);
  Status FinishIndexing();
  Status SettleJob();

  // partitions.cc
  bool HasNextPartition() const;
  bool IsPastPartition() const;
  StatusOr<std::vector<std::string>> FilesOf(const NextPartition& next) const;
  Status BeginPartition();
  void DropDealers(const std::vector<std::string>& next_files);
  void NotePartitionFiles(pb::Manifest& manifest);
  void NotePartitionEnd(pb::Manifest& manifest);
  void ShowPartitions(const pb::Manifest& manifest);
  void IndexAhead();
  bool IsSurveyDue() const;
  void StartSurveying(bool is_whole);
  Status FinishSurveying();
  Status CheckPartition() const;

  // evaluating.cc
  bool HasEvaluation() const;
  bool IsEvaluationDue() const;
  Status StartEvaluating();
  void DealEvaluation(std::vector<pb::FileIndex> files);
  StatusOr<pb::EvaluationResult> MergeEvaluation();
  Status OpenBestModel();
  bool TakeVerdict(const pb::EvaluationResult& result);
  Status FinishEvaluating();

  // phases.cc. Advance starts phases until one has to wait.
  void Advance();
  bool IsWaiting();
  Status StartNextPhase();
  pb::Task& Give(Seat& seat);
  void Accept(Seat& seat, const pb::Task& task, const pb::TaskResult& result);
  bool AwaitsALeaver();
  bool MustSaveAll();
  bool IsCutDue();
  Status GoOn();
  std::string FullTablesAdvice();
  Status StartCutting();
  Status AcceptPart(int64_t task, const pb::Part& part);
  void StartTraining();
  // The first two are about the present partition, if there are any.
  int64_t TotalSteps() const;
  bool HasAllSteps() const;
  bool IsTrained() const;

  MasterConfig config_;
  Storage* storage_;
  Clock* clock_;
  Saver saver_;
  Roster roster_;
  RejectLog rejects_;
  OutageBook outages_;
  Ledger ledger_;
  IdBook ids_;
  MetricsLog metrics_log_;
  Timeline timeline_;
  Schedule schedule_;  // Of the present view.

  pb::Term term_;
  Phase phase_ = Phase::kGathering;
  int64_t tasks_given_ = 0;
  int64_t void_below_ = 0;
  std::map<std::string, std::string> rendezvous_;

  // The job as far as it has come. Its parts do not count.
  pb::Manifest now_;
  double recent_loss_ = 0;
  int64_t until_step_ = 0;

  // The view whose state the pservers hold, unless some of it is lost.
  std::optional<int64_t> live_view_;
  std::optional<Held> earliest_held_;
  // From the end of a handover until a view has loaded it.
  std::optional<pb::Part> handover_;
  std::string handover_name_;

  pb::Split indexed_split_ = pb::TRAIN;
  std::vector<pb::FileIndex> indexes_;
  std::map<int, std::deque<int>> files_to_give_;  // By the trainer that has begun them, or -1.
  std::optional<Fitter> fitter_;
  std::map<pb::Split, Dealer> dealers_;
  std::vector<NextPartition> pending_;
  int first_own_partition_ = 0;  // An earlier run has told of those before it.
  int parent_lookups_ = 0;
  bool is_survey_whole_ = false;
  bool has_looked_ahead_ = false;
  std::map<std::string, int> indexed_ahead_;  // The trainer that was told of each file.
  DataFiles eval_files_;
  std::vector<pb::TaskResult> eval_parts_;  // By rank.
  bool pause_ = false;
  bool save_due_ = false;
  bool tables_full_ = false;
  int stop_signal_ = 0;
  bool finished_ = false;
  bool fenced_ = false;
  Status error_;
  Summary summary_;  // Its warnings and figures, as they come.

  std::optional<int64_t> rows_at_start_;
  std::optional<double> indexing_seconds_;  // When each of these last happened.
  std::optional<double> cut_seconds_;
  double trained_seconds_ = 0;
  double ticked_seconds_ = 0;
  double owned_seconds_ = 0;
  double ended_seconds_ = 0;
};

}  // namespace oarlock
