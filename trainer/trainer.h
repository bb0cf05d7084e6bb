#pragma once

#include <memory>
#include <optional>

#include "trainer/step_loop.h"
#include "trainer/step_recorder.h"

namespace oarlock {

// Hands each of the master's tasks to the part that carries it out. It owns what the last load task
// gave it, but no thread, and blocks only inside its environment and its Member. Not thread-safe.
//
// After a peer has failed, it trains and evaluates nothing until the next load. It keeps its dense
// state until then, and can still save it.
class Trainer final : public Worker {
 public:
  explicit Trainer(TrainerEnv env) : env_(std::move(env)), timer_(env_.clock) {}

  Status Run(const pb::Task& task, Member& member, pb::TaskResult& result) override;

 private:
  Status Dispatch(const pb::Task& task, Member& member, pb::TaskResult& result);
  Status Study(const pb::StudyTask& task, Member& member, pb::StudyResult& result);
  Status Load(const pb::Task& task, Member& member);
  Status Save(const pb::Task& task, Member& member, pb::TaskResult& result);
  void Disconnect();

  TrainerEnv env_;
  PhaseTimer timer_;
  SideTables side_tables_;  // Those that the last task needed.
  // Of the present term. The loop goes first, as its collective uses the replica's GPUs.
  std::unique_ptr<LoadedModel> model_;
  std::optional<StepRecorder> recorder_;
  std::unique_ptr<StepLoop> loop_;
  bool connected_ = false;  // There is a loop, and its links are open.
};

}  // namespace oarlock
