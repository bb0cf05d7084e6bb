// Joins a job as many trainers and one pserver that make a real member's calls on the master, but
// read and compute nothing. bench/master_cost.py runs it.
#include <cstdio>
#include <deque>
#include <thread>

#include <absl/strings/numbers.h>

#include "base/log.h"
#include "checkpoint/part.h"
#include "data/order/index.h"
#include "data/order/lanes.h"
#include "job/schedule.h"
#include "proto/features.h"
#include "rpc/grpc.h"
#include "runtime/job_folder.h"
#include "runtime/member_threads.h"
#include "runtime/security.h"

namespace oarlock {
namespace {

class SimulatedWorker final : public Worker {
 public:
  explicit SimulatedWorker(double step_seconds) : step_(step_seconds) {}

  Status Run(const pb::Task& task, Member& member, pb::TaskResult& result) override {
    if (task.has_index()) {
      for (const pb::IndexTask& file : task.index().files()) {
        OARLOCK_ASSIGN(*result.add_indexes(), IndexFile(storage_, file.path(), file.data(), {}));
      }
    } else if (task.has_load()) {
      load_ = task.load();
      *report_.mutable_progress() = load_.manifest().progress();
    } else if (task.has_save()) {
      return member.Save(task, [this, name = task.save().part()] { return Write(name); }, result);
    } else if (task.has_train()) {
      return IsAsync(load_.manifest().job()) ? TrainAsync(task, member) : Train(task, member);
    }
    return OkStatus();
  }

 private:
  const pb::TrainConfig& train() const { return load_.manifest().job().train(); }

  StatusOr<pb::Part> Write(const std::string& name) {
    OARLOCK_ASSIGN(PartWriter writer, PartWriter::Create(storage_, load_.checkpoint_dir(), name));
    return writer.Finish();
  }

  // Asks for the lane's next pieces unless it has `row`.
  Status Reach(Member& member, int64_t epoch, int lane, int64_t row) {
    auto& [dealt_epoch, begin, end] = dealt_[lane];
    if (dealt_epoch == epoch && row >= begin && row < end) return OkStatus();
    pb::DealRequest request;
    request.set_epoch(dealt_epoch = epoch);
    request.set_lane(lane);
    request.set_from_row(begin = end = row);
    OARLOCK_ASSIGN(const pb::DealReply reply, member.Call(&MasterApi::Deal, request));
    for (const pb::Piece& piece : reply.pieces()) end += piece.end() - piece.begin();
    return OkStatus();
  }

  Status Train(const pb::Task& task, Member& member) {
    pb::Progress& progress = *report_.mutable_progress();
    for (auto due = std::chrono::steady_clock::now(); member.CheckTask().ok();) {
      const int lane = load_.lanes(0);
      OARLOCK_TRY(Reach(member, progress.epoch(), lane,
                        LaneRows(progress.epoch_row(), train().lanes(), lane)));
      std::this_thread::sleep_until(due += duration_cast<std::chrono::nanoseconds>(step_));
      AdvancePosition(train(), EpochRows(load_.manifest()), progress);
      progress.set_rows_trained(progress.rows_trained() + train().batch_size());
      if (const auto loss = AddToWindow(train(), train().batch_size(), 1, progress)) {
        pb::Notes notes;
        pb::Notes::Point& point = *notes.add_points();
        *point.mutable_term() = task.term();
        point.set_step(progress.step());
        point.set_loss(*loss);
        member.Note(notes);
      }
      member.Publish(report_);
    }
    return member.CheckTask();
  }

  // An async trainer reads a slice of every lane.
  Status TrainAsync(const pb::Task& task, Member& member) {
    const int64_t epoch_steps = EpochSteps(train(), EpochRows(load_.manifest()));
    pb::LeaseRequest lease;
    lease.set_task(task.id());
    pb::CommitRequest commit;
    commit.set_task(task.id());
    commit.set_rows(train().batch_size());
    for (;;) {
      OARLOCK_ASSIGN(const pb::Batches batches, member.Call(&MasterApi::Lease, lease));
      for (int64_t batch = batches.begin(); batch < batches.end(); ++batch) {
        for (int lane = 0; lane < train().lanes(); ++lane) {
          const int64_t row = batch % epoch_steps * train().batch_size();
          OARLOCK_TRY(
              Reach(member, batch / epoch_steps, lane, LaneRows(row, train().lanes(), lane)));
        }
        std::this_thread::sleep_for(step_);
        commit.set_batch(batch);
        commit.set_attempt(commit.attempt() + 1);
        OARLOCK_ASSIGN(const pb::CommitReply reply, member.Call(&MasterApi::Commit, commit));
        commit.set_pulled_steps(reply.step());
      }
    }
  }

  struct Dealt {
    int64_t epoch = -1;
    int64_t begin = 0;
    int64_t end = 0;
  };

  std::chrono::duration<double> step_;
  LocalStorage storage_;
  pb::LoadTask load_;
  pb::Report report_;
  std::map<int, Dealt> dealt_;  // By lane.
};

struct SimulatedMember {
  SimulatedMember(const std::string& job_dir, const std::string& address, pb::Role role, int index,
                  double step_seconds)
      : master(ConnectMaster(address, AccessTo(job_dir, {}), /*timeout_seconds=*/30)),
        worker(std::make_shared<SimulatedWorker>(step_seconds)),
        threads(master.get(), Identity("", role, index, "127.0.0.1"), worker) {}

  std::unique_ptr<RemoteMaster> master;
  std::shared_ptr<Worker> worker;
  MemberThreads threads;
};

Status Simulate(const std::string& job_dir, int trainers, double step_seconds) {
  using std::chrono_literals::operator""ms;
  OARLOCK_TRY(LogToFile("/dev/null"));
  LocalStorage storage;
  std::optional<MasterContact> contact;
  while (!(contact = FindMaster(storage, job_dir))) std::this_thread::sleep_for(10ms);
  std::deque<SimulatedMember> members;
  members.emplace_back(job_dir, contact->address, pb::PSERVER, 0, step_seconds);
  for (int index = 0; index < trainers; ++index)
    members.emplace_back(job_dir, contact->address, pb::TRAINER, index, step_seconds);
  for (;; std::this_thread::sleep_for(100ms)) {
    if (const std::optional<Status> result = members[0].threads.Result()) return *result;
  }
}

}  // namespace
}  // namespace oarlock

int main(int argc, char** argv) {
  int trainers = 0;
  double step_seconds = 0;
  const bool is_understood =
      argc == 4 && absl::SimpleAtoi(argv[2], &trainers) && absl::SimpleAtod(argv[3], &step_seconds);
  const absl::Status status =
      is_understood
          ? oarlock::Simulate(argv[1], trainers, step_seconds)
          : oarlock::Mistake("usage: oarlock_simulated_members DIR TRAINERS STEP_SECONDS");
  if (!status.ok()) std::fprintf(stderr, "%s\n", oarlock::Message(status).c_str());
  return oarlock::ExitStatus(status);
}
