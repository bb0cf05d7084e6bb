// Has a trainer's readers deliver the planned batches of a job, and trains nothing. It prints the
// rows a second, for bench/feeding.py.
#include <chrono>
#include <cstdio>
#include <mutex>
#include <numeric>

#include <absl/strings/numbers.h>

#include "data/order/index.h"
#include "engine/plan/model_plan.h"
#include "engine/step/step_reader.h"
#include "job/job_file.h"
#include "job/job_files.h"
#include "kernels/registry.h"
#include "models/zoo.h"
#include "proto/tablets.pb.h"
#include "runtime/prefetch.h"

namespace oarlock {
namespace {

StatusOr<double> RowsPerSecond(const std::string& job_file, int threads, int pservers) {
  LocalStorage storage;
  OARLOCK_ASSIGN(const pb::Job job, LoadJobFile(storage, job_file, {}));
  const OpRegistry ops = BuiltinOps();
  OARLOCK_ASSIGN(const pb::Model model, BuildModel(ops, job));
  OARLOCK_ASSIGN(const ModelPlan plan, PlanModel(ops, model, job.data()));
  OARLOCK_ASSIGN(const auto paths, JobFiles(job.data(), "").First());
  std::vector<pb::FileIndex> files;
  for (const std::string& path : paths) {
    OARLOCK_ASSIGN(files.emplace_back(), IndexFile(storage, path, job.data()));
  }
  Dealer dealer(std::move(files), job.train());
  std::mutex dealer_mutex;
  const auto deal = [&](int64_t epoch, int lane, int64_t from_row) {
    const std::scoped_lock lock(dealer_mutex);
    return dealer.Deal(epoch, lane, from_row, /*most=*/64);
  };
  std::vector<int> lanes(job.train().lanes());
  std::iota(lanes.begin(), lanes.end(), 0);
  ThreadPool pool(threads);
  OARLOCK_ASSIGN(const TabletMap tablets, TabletMap::Create(DealTablets(pservers)));
  StepReader reader({job.data(), {}, job.train(), dealer.rows(), lanes}, &storage, deal, &plan,
                    tablets, &pool);

  const int64_t steps = TotalSteps(job.train(), dealer.rows());
  const auto start = std::chrono::steady_clock::now();
  PrefetchedInput source(
      [&, step = 0](StepInput& input) mutable { return reader.Read(step++, input); }, steps);
  double rows = 0;
  for (int64_t step = 0; step < steps; ++step) {
    OARLOCK_ASSIGN(const StepInput* input, source.Next());
    if (!input->batch.bad_rows.empty())
      return Mistake("bad row: ", input->batch.bad_rows[0].reason);
    rows += static_cast<double>(input->batch.rows());
  }
  return rows / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Status Run(const std::vector<std::string>& arguments) {
  int threads = 0;
  int pservers = 0;
  if (arguments.size() != 3 || !absl::SimpleAtoi(arguments[1], &threads) ||
      !absl::SimpleAtoi(arguments[2], &pservers) || std::min(threads, pservers) < 1) {
    return Mistake("usage: oarlock_read_steps JOB THREADS PSERVERS");
  }
  OARLOCK_ASSIGN(const double rate, RowsPerSecond(arguments[0], threads, pservers));
  std::printf("%.0f\n", rate);
  return OkStatus();
}

}  // namespace
}  // namespace oarlock

int main(int argc, char** argv) {
  const oarlock::Status status = oarlock::Run({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", oarlock::Message(status).c_str());
  return oarlock::ExitStatus(status);
}
