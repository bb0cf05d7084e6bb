#include "engine/step_reader.h"

#include <algorithm>
#include <atomic>

namespace oarlock {
namespace {

// Runs have to be merged, which is more work in all. So a few threads cut only a large batch, and
// many threads, which would otherwise wait for one, cut a smaller one too.
int RunCount(const LaneReader::Options& options, int threads) {
  constexpr int64_t kRunsPerThread = 8;
  const int64_t least_rows = std::clamp(2048 / threads, 128, 1024);
  const int64_t lanes = std::ssize(options.lanes);
  const int64_t rows = options.train.batch_size() * lanes / options.train.lanes();
  return static_cast<int>(
      std::max<int64_t>(std::min({rows / least_rows, lanes, kRunsPerThread * threads}), 1));
}

LaneReader::Options WithIds(LaneReader::Options options, IdSet* ids) {
  if (options.ids != nullptr) options.ids = ids;
  return options;
}

}  // namespace

StepReader::LaneRun::LaneRun(LaneReader::Options options, Storage* storage,
                             const LaneReader::DealFunction& deal)
    : new_ids(SIZE_MAX, options.ids),
      reader(WithIds(std::move(options), &new_ids), storage, deal) {}

StepReader::StepReader(LaneReader::Options options, Storage* storage,
                       const LaneReader::DealFunction& deal, const ModelPlan* plan, int owners,
                       ThreadPool* pool)
    : pool_(pool), ids_(options.ids), planner_(plan, owners, RunCount(options, pool->threads())) {
  const std::vector<int> lanes = options.lanes;
  for (int run = 0; run < planner_.parts(); ++run) {
    const Range own = Range::Part(lanes.size(), planner_.parts(), run);
    options.lanes.assign(lanes.begin() + own.begin, lanes.begin() + own.end);
    runs_.emplace_back(options, storage, deal);
  }
}

Status StepReader::Read(int64_t step, StepInput& input) {
  // Each further run could wait as long for the same lost peer, so none starts after a failure.
  std::atomic<int> failed_run = planner_.parts();
  pool_->RunAtLowPriority(planner_.parts(), [&](int index) {
    if (index > failed_run) return;
    LaneRun& run = runs_[index];
    run.reader.Seek(step);
    run.status = run.reader.Next(planner_.part(index));
    if (run.status.ok()) {
      planner_.Number(index);
    } else {
      failed_run = index;
    }
  });
  for (LaneRun& run : runs_) {
    OARLOCK_TRY(run.status);
    if (ids_ != nullptr) ids_->TakeFrom(run.new_ids);
  }
  input.step = step;
  planner_.Join(*pool_, input);
  return OkStatus();
}

}  // namespace oarlock
