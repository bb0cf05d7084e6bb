// A pserver with many trainers and threads, which works ahead at random, against a plain one: a
// single trainer pushes sums that the test has made, and it never works ahead.
#include <bit>
#include <map>

#include "base/random.h"
#include "data/features/keys.h"
#include "pserver/pserver.h"
#include "tests/pserver/load_task.h"

namespace oarlock {
namespace {

constexpr int kWidth = 3;

struct Row {
  uint32_t feature;
  std::array<float, kWidth> gradient;
};
// One trainer's part in a step.
using Share = std::map<uint64_t, Row>;
// The bits of a key's weights, and then whether it has a row.
using Pulled = std::map<uint64_t, std::array<uint32_t, kWidth + 1>>;

class Driver {
 public:
  Driver(const std::string& job, int trainers, int threads)
      : task_(PserverLoadTask(job, trainers)), pool_(threads) {
    Must(pserver.Load(task_));
  }

  // Each argument is empty, or has a share for each trainer.
  std::vector<Pulled> Round(std::span<const Share> pushed, int64_t step,
                            std::span<const Share> pulled, std::span<const Share> announced) {
    struct Arrays {
      std::vector<float> gradients, weights;
      std::vector<uint8_t> has_rows;
      std::vector<uint64_t> keys;
      std::vector<uint32_t> features;
      CallEnvelope envelope;
    };
    std::vector<Arrays> all(task_.load().trainers());
    const Share none;
    for (int sender = std::ssize(all) - 1; sender >= 0; --sender) {
      const auto own = [&](std::span<const Share> shares) -> const Share& {
        return shares.empty() ? none : shares[sender];
      };
      Arrays& a = all[sender];
      for (const auto& [key, row] : own(pushed))
        a.gradients.insert(a.gradients.end(), row.gradient.begin(), row.gradient.end());
      a.weights.resize(own(pulled).size() * kWidth);
      a.has_rows.resize(own(pulled).size());
      for (const auto& [key, row] : own(announced)) {
        a.keys.push_back(key);
        a.features.push_back(row.feature);
      }
      StepCall call{.round = rounds_,
                    .rows = sender == 0 ? 10 : 0,
                    .pulls = !pulled.empty(),
                    .tables = {{kWidth, a.gradients, a.weights, a.has_rows, a.keys, a.features}}};
      if (!pushed.empty()) call.pushed_step = step;
      a.envelope = {{}, sender, call};
      pserver.Submit(&a.envelope);
    }
    ++rounds_;
    std::vector<Pulled> answers(pulled.size());
    for (const Arrays& a : all) Must(a.envelope.result.value_or(absl::UnknownError("it waits")));
    for (size_t sender = 0; sender < pulled.size(); ++sender) {
      size_t i = 0;
      for (const auto& [key, row] : pulled[sender]) {
        auto& bits = answers[sender][key];
        for (int j = 0; j < kWidth; ++j)
          bits[j] = std::bit_cast<uint32_t>(all[sender].weights[i * kWidth + j]);
        bits[kWidth] = all[sender].has_rows[i++];
      }
    }
    return answers;
  }

  std::vector<std::string> Records(int64_t steps) {
    Must(pserver.AdvanceTo(steps, {}));
    std::vector<std::string> records;
    for (const RecordSet* set : pserver.record_sets()) {
      for (int tablet = 0; tablet < kTablets; ++tablet) {
        set->ForEach(tablet, [&](const char* record) {
          records.push_back(set->name() + std::string(record, set->record_bytes()));
        });
      }
    }
    std::ranges::sort(records);
    return records;
  }

 private:
  pb::Task task_;
  LocalStorage storage_;
  ThreadPool pool_;
  int64_t rounds_ = 0;

 public:
  Pserver pserver{&storage_, &pool_};
};

Share RandomShare(Random& random) {
  Share share;
  for (uint64_t count = random.Below(8) == 0 ? 0 : random.Below(1500); count > 0; --count) {
    Row& row = share[random.Below(random.Below(2) == 0 ? 500 : 20000)];
    row.feature = FeatureId(random.Below(2) == 0 ? "a" : "b");
    for (float& value : row.gradient) value = random.Uniform(-1, 1);
  }
  return share;
}

Share Sum(std::vector<Share> shares, const SumOrder& order) {
  for (const auto& [to, from] : order) {
    for (const auto& [key, row] : shares[from]) {
      const auto [sum, is_new] = shares[to].emplace(key, row);
      if (is_new) continue;
      for (int j = 0; j < kWidth; ++j) sum->second.gradient[j] += row.gradient[j];
      if (row.feature == FeatureId("a")) sum->second.feature = row.feature;
    }
  }
  return shares[0];
}

class SyncStepsTest : public testing::TestWithParam<const char*> {};

TEST_P(SyncStepsTest, NeitherWorkingAheadNorAStepTakenBackChangesABit) {
  constexpr int kSteps = 10;
  for (const auto& [trainers, threads, exact] :
       {std::tuple(1, 1, false), {1, 3, false}, {3, 1, false}, {2, 3, false}, {7, 2, true}}) {
    SCOPED_TRACE(Cat(trainers, " trainers, ", threads, " threads"));
    const std::string job =
        Cat("model {type: 'fm' embedding_dim: 2} train {exact: ", exact ? 1 : 0, "} ", GetParam());
    Random random({static_cast<uint64_t>(trainers), static_cast<uint64_t>(threads)});
    std::vector<std::vector<Share>> shares(kSteps + 2);
    std::vector<std::vector<Share>> sums(kSteps + 2);
    for (int step = 0; step < kSteps; ++step) {
      for (int i = 0; i < trainers; ++i) shares[step].push_back(RandomShare(random));
      sums[step] = {
          Sum(shares[step], exact ? TreeOrder(Branches(16, trainers)) : RankOrder(trainers))};
    }
    Driver plain(job, 1, 1);
    Driver tested(job, trainers, threads);
    const auto round = [&](std::span<const Share> pushed, int step, std::span<const Share> pulled,
                           std::span<const Share> announced) {
      if (random.Below(5) > 0) tested.pserver.WorkAhead();
      return tested.Round(pushed, step, pulled, announced);
    };
    const auto open = [&](int step) {
      round({}, 0, {}, shares[step]);
      return round({}, 0, shares[step], shares[step + 1]);
    };
    plain.Round({}, 0, {}, sums[0]);
    Pulled expected = plain.Round({}, 0, sums[0], sums[1])[0];
    std::vector<Pulled> pulled = open(0);
    for (int step = 0; step < kSteps; ++step) {
      if (step % 4 == 3) {
        round(shares[step], step, shares[step + 1], shares[step + 2]);
        if (step > 3) tested.pserver.WorkAhead();
        ASSERT_TRUE(tested.Records(step) == plain.Records(step)) << step;
        pulled = open(step);
      }
      for (const Pulled& own : pulled) ASSERT_TRUE(std::ranges::includes(expected, own)) << step;
      pulled = round(shares[step], step, shares[step + 1], shares[step + 2]);
      for (Pulled& next : plain.Round(sums[step], step, sums[step + 1], sums[step + 2]))
        expected = std::move(next);
    }
    const std::vector<std::string> records = plain.Records(kSteps);
    EXPECT_GT(records.size(), 500);
    EXPECT_TRUE(tested.Records(kSteps) == records);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Tables, SyncStepsTest,
    testing::Values(
        "optimizer {sparse {type: 'adagrad'}}",
        "optimizer {sparse {type: 'adam' decay: 0.1}} tables {precision: ROW_PRECISION_BF16}",
        "optimizer {sparse {type: 'sgd' table_l2: 0.1}} tables {track_use: true admit_after: 2}",
        "optimizer {sparse {type: 'sgd'}} tables {track_use: true admit_after: 2 max_idle_steps: "
        "2}",
        "optimizer {sparse {type: 'sgd'}} "
        "tables {track_use: true admit_after: 2 memory: '160KiB' when_full: WHEN_FULL_EVICT}"));

}  // namespace
}  // namespace oarlock
