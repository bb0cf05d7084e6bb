#include "engine/step/step_reader.h"

#include <algorithm>
#include <atomic>

namespace oarlock {
namespace {

// Runs have to be merged, which is more work in all. So a few threads cut only a large batch, and
// many threads, which would otherwise wait for one, cut a smaller one too. The runs get shorter, so
// that the threads finish together.
std::vector<Range> CutIntoRuns(const LaneReader::Options& options, size_t threads) {
  const size_t lanes = options.lanes.size();
  if (threads == 1) return {{0, lanes}};
  const size_t least_rows = std::clamp<size_t>(2048 / threads, 128, 1024);
  const size_t batch = options.train.batch_size();
  const size_t least_lanes = (least_rows * options.train.lanes() + batch - 1) / batch;
  std::vector<Range> runs;
  size_t begin = 0;
  do {
    const size_t end =
        begin + std::max((lanes - begin + 2 * threads - 1) / (2 * threads), least_lanes);
    runs.push_back({begin, end + least_lanes > lanes ? lanes : end});
    begin = runs.back().end;
  } while (begin < lanes);
  return runs;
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
                       const LaneReader::DealFunction& deal, const ModelPlan* plan,
                       const TabletMap& tablets, ThreadPool* pool)
    : pool_(pool),
      ids_(options.ids),
      lanes_of_runs_(CutIntoRuns(options, pool->threads())),
      planner_(plan, tablets, static_cast<int>(lanes_of_runs_.size())) {
  const std::vector<int> lanes = options.lanes;
  for (const Range own : lanes_of_runs_) {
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
