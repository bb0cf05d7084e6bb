#include <unistd.h>

#include <atomic>
#include <future>
#include <latch>
#include <numeric>
#include <thread>

#include "tests/gpu/gpu_test.h"
#include "tests/support/rendezvous.h"

namespace oarlock {
namespace {

class GpuCollective : public GpuTest {
 protected:
  static constexpr size_t kFloats = 100003;

  // A trainer with the GPUs [first, first + count), of `all`.
  class Trainer {
   public:
    Trainer(const GpuModule& module, int first, int count) : module_(module), ordinals_(count) {
      std::iota(ordinals_.begin(), ordinals_.end(), first);
      for (const int ordinal : ordinals_) {
        Gpu& gpu = *gpus_.emplace_back(Must(module.Open(ordinal, Precision::kFp32)));
        void* memory =
            memory_.emplace_back(Must(gpu.Reserve(Gpu::Memory::kFixed, kFloats * 4))).get();
        ranks_.push_back({{static_cast<float*>(memory), kFloats}, &gpu.reductions()});
      }
      results_ = Must(gpus_.back()->Reserve(Gpu::Memory::kPinned, kFloats * 4));
    }

    Status Connect(Group group, int all) {
      group.gpus = all;
      group.first_gpu = ordinals_[0];
      collective_.reset();
      OARLOCK_ASSIGN(collective_, module_.ConnectNccl(group, ordinals_));
      return OkStatus();
    }

    // GPU n brings 2^n in every place.
    StatusOr<std::vector<float>> Sum() {
      for (size_t i = 0; i < gpus_.size(); ++i) {
        Must(gpus_[i]->Fill(ranks_[i].values.data(), kFloats,
                            static_cast<float>(1 << ordinals_[i])));
        Must(gpus_[i]->reductions().After(gpus_[i]->compute()));
      }
      OARLOCK_TRY(collective_->Begin(ranks_, std::vector<Range>{{7, 500}, {501, kFloats}}));
      OARLOCK_TRY(collective_->Begin(ranks_, std::vector<Range>{{0, 7}, {500, 501}}));
      OARLOCK_TRY(collective_->Finish(ranks_));
      auto* sums = static_cast<float*>(results_.get());
      Must(ranks_.back().stream->Copy(sums, ranks_.back().values.data(), kFloats * 4));
      Must(ranks_.back().stream->Wait());
      return std::vector(sums, sums + kFloats);
    }

   private:
    const GpuModule& module_;
    std::vector<int> ordinals_;
    std::vector<std::unique_ptr<Gpu>> gpus_;
    std::vector<Gpu::Reserved> memory_;
    // Releasing pinned memory between sums would wait for the other thread's next one.
    Gpu::Reserved results_;
    std::vector<Summand> ranks_;
    std::unique_ptr<Collective> collective_;
  };

  static void ExpectSums(Trainer& trainer, int all) {
    for (int round = 0; round < 4; ++round) {
      EXPECT_TRUE(Must(trainer.Sum()) == std::vector<float>(kFloats, (1 << all) - 1));
    }
  }
};

TEST_P(GpuCollective, OneRank) {
  Rendezvous store;
  Trainer trainer(*module_, 0, 1);
  Must(trainer.Connect(store.Join(0, 1), 1));
  ExpectSums(trainer, 1);
}

TEST_P(GpuCollective, TwoTrainersWithAllGpusBetweenThem) {
  if (gpu_count_ < 2) GTEST_SKIP() << "it needs two GPUs";
  Rendezvous store;
  const auto run = [&](int rank, int first, int count) {
    Trainer trainer(*module_, first, count);
    Must(trainer.Connect(store.Join(rank, 2), gpu_count_));
    ExpectSums(trainer, gpu_count_);
  };
  auto other = std::async(std::launch::async, run, 1, 1, gpu_count_ - 1);
  run(0, 0, 1);
  other.get();
}

TEST_P(GpuCollective, ASilentPeerEndsInAnErrorAndANewGroupWorks) {
  if (gpu_count_ < 2) GTEST_SKIP() << "it needs two GPUs";
  for (const bool called_off : {false, true}) {
    Rendezvous old_store;
    Rendezvous new_store;
    std::latch in_step(2);
    std::latch given_up(1);
    auto other = std::async(std::launch::async, [&] {
      Trainer trainer(*module_, 1, 1);
      Must(trainer.Connect(old_store.Join(1, 2), 2));
      ExpectSums(trainer, 2);
      in_step.count_down();
      given_up.wait();
      Must(trainer.Connect(new_store.Join(1, 2), 2));
      ExpectSums(trainer, 2);
    });
    std::atomic<bool> wanted = true;
    Group group = old_store.Join(0, 2);
    group.timeout_seconds = called_off ? 1000 : 2;
    group.wanted = [&] { return wanted ? OkStatus() : absl::AbortedError("called off"); };
    Trainer trainer(*module_, 0, 1);
    Must(trainer.Connect(group, 2));
    ExpectSums(trainer, 2);
    in_step.arrive_and_wait();
    wanted = !called_off;
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_THAT(trainer.Sum(), called_off ? Fails(StatusCode::kAborted, "called off")
                                            : Fails(StatusCode::kUnavailable, "did not join"));
    }
    given_up.count_down();
    Must(trainer.Connect(new_store.Join(0, 2), 2));
    ExpectSums(trainer, 2);
    other.get();
  }
}

TEST_P(GpuCollective, APeerThatNeverComesEndsInAnError) {
  Rendezvous store;
  Group group = store.Join(0, 2);
  group.step_seconds = 0.3;
  EXPECT_THAT(Trainer(*module_, 0, 1).Connect(group, 2),
              Fails(StatusCode::kUnavailable, "cannot connect the GPUs"));
}

class EmulatedCollective : public GpuCollective {
 protected:
  static constexpr int kPatienceSeconds = 60;

  void ExpectToEndTheProcess(Group group, const char* runtime_connect, const std::string& cause) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    group.abort_seconds = 0.3;
    const auto connect_and_close = [&] {
      alarm(kPatienceSeconds);
      setenv("NCCL_RUNTIME_CONNECT", runtime_connect, /*replace=*/1);
      Trainer(*module_, 0, 1).Connect(group, 1).IgnoreError();
    };
    EXPECT_EXIT(connect_and_close(), testing::ExitedWithCode(1),
                "NCCL could not be aborted within 0.3 s .*" + cause + ".*frozen trainer");
  }

  Rendezvous store_;
};

TEST_P(EmulatedCollective, AStepStartsNoThreadAndConnectsNothing) {
  Trainer trainer(*module_, 0, 2);
  emulator_->nccl_transports = 0;
  Must(trainer.Connect(store_.Join(0, 1), 2));
  EXPECT_EQ(emulator_->nccl_transports, 4);  // Each GPU has two communicators.
  emulator_->nccl_threads = 0;
  ExpectSums(trainer, 2);
  EXPECT_EQ(emulator_->nccl_threads, 0);
  EXPECT_EQ(emulator_->nccl_transports, 4);
}

TEST_P(EmulatedCollective, NoOtherGpuGetsAContext) {
  emulator_->gpus_with_context = 0;
  Group group = store_.Join(0, 1);
  group.gpus = 1;
  Must(module_->ConnectNccl(group, std::vector{1}));
  EXPECT_EQ(emulator_->gpus_with_context, 1U << 1);
}

TEST_P(EmulatedCollective, APeerThatFreezesDuringTheSplitEndsInAnError) {
  emulator_->stall_splits = true;
  Group group = store_.Join(0, 1);
  group.step_seconds = 0.3;
  EXPECT_THAT(Trainer(*module_, 0, 2).Connect(group, 2),
              Fails(StatusCode::kUnavailable, "did not join"));
}

// Otherwise a peer's abort would wait for this trainer until the next view.
TEST_P(EmulatedCollective, ATrainerThatIsCalledOffBetweenStepsAborts) {
  std::atomic<bool> wanted = true;
  Trainer trainer(*module_, 0, 1);
  Group group = store_.Join(0, 1);
  group.wanted = [&] { return wanted ? OkStatus() : absl::AbortedError("called off"); };
  Must(trainer.Connect(group, 1));
  ExpectSums(trainer, 1);
  const int64_t objects = emulator_->live_objects;
  wanted = false;
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(kPatienceSeconds);
  while (emulator_->live_objects == objects && std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_LT(emulator_->live_objects, objects) << "no communicator was destroyed";
}

TEST_P(EmulatedCollective, AStepFailsWithoutWaitingForTheAbort) {
  std::atomic<int64_t> most_all_reduces = INT64_MAX;
  Trainer frozen(*module_, 1, 1);
  Trainer trainer(*module_, 0, 1);
  Group group = store_.Join(0, 2);
  group.timeout_seconds = 1000;
  group.wanted = [&] {
    return emulator_->all_reduces > most_all_reduces ? absl::AbortedError("called off")
                                                     : OkStatus();
  };
  auto joined =
      std::async(std::launch::async, [&] { return frozen.Connect(store_.Join(1, 2), 2); });
  Must(trainer.Connect(group, 2));
  Must(joined.get());

  emulator_->stall_aborts = true;
  most_all_reduces = emulator_->all_reduces.load();  // So that one is in flight.
  auto sum = std::async(std::launch::async, [&] { return trainer.Sum(); });
  EXPECT_EQ(sum.wait_for(std::chrono::seconds(kPatienceSeconds)), std::future_status::ready);
  emulator_->stall_aborts = false;
  EXPECT_THAT(sum.get(), Fails(StatusCode::kAborted, "called off"));
}

TEST_P(EmulatedCollective, AnAbortThatOutlastsItsDeadlineEndsTheProcess) {
  emulator_->stall_aborts = true;
  ExpectToEndTheProcess(store_.Join(0, 1), /*runtime_connect=*/"0", "left its group");
}

TEST_P(EmulatedCollective, APeerThatIsLostWhileTransportsConnectEndsInAnError) {
  emulator_->stall_transports = true;
  Group group = store_.Join(0, 1);
  group.step_seconds = 0.3;
  EXPECT_THAT(Trainer(*module_, 0, 2).Connect(group, 2),
              Fails(StatusCode::kUnavailable, "did not join"));
}

// No abort may run while a blocking call waits.
TEST_P(EmulatedCollective, APeerThatIsLostWhileTheFirstSumConnectsEndsTheProcess) {
  emulator_->stall_transports = true;
  Group group = store_.Join(0, 1);
  group.step_seconds = 1;
  ExpectToEndTheProcess(group, /*runtime_connect=*/"1", "did not join in time");
}

OARLOCK_GPU_SUITE(GpuCollective);
OARLOCK_EMULATED_SUITE(EmulatedCollective);

}  // namespace
}  // namespace oarlock
