#include "trainer/indexing.h"

#include <atomic>

#include "base/log.h"
#include "data/order/index.h"

namespace oarlock {
namespace {

IndexAhead::Indexer IndexerFor(const TrainerEnv& env, const pb::Task& task,
                               const SideTables& tables = {}, ThreadPool* pool = nullptr) {
  return [storage = env.storage, tables, pool, cache_dir = env.index_cache_dir,
          name = Cat(task.term().generation(), "-", task.id())](const pb::IndexTask& index,
                                                                int number, StillWanted wanted) {
    return IndexFile(*storage, index.path(), index.data(),
                     {.cache_dir = cache_dir,
                      .spool_dir = index.spool_dir(),
                      .spool_name = number > 0 ? Cat(name, "-", number) : name,
                      .file = index.file(),
                      .wanted = std::move(wanted),
                      .labels = index.is_for_evaluation() ? Labels::kEvaluated : Labels::kRequired,
                      .side_tables = tables,
                      .pool = pool});
  };
}

std::optional<pb::FileIndex> IndexedAhead(const TrainerEnv& env, const pb::IndexTask& file,
                                          const StillWanted& wanted) {
  if (env.index_ahead == nullptr) return std::nullopt;
  std::optional<pb::FileIndex> early = env.index_ahead->Take(file, wanted);
  if (!early || env.storage->Stat(file.path()).value_or(FileInfo()).stamp != early->file().stamp())
    return std::nullopt;
  LogInfo(Escape(file.path()), " was indexed ahead");
  return early;
}

}  // namespace

Status Index(const TrainerEnv& env, const pb::Task& task, const StillWanted& wanted,
             pb::TaskResult& result, const SideTables& tables) {
  const auto& files = task.index().files();
  std::vector<std::optional<StatusOr<pb::FileIndex>>> indexes(files.size());
  for (int i = 0; i < files.size(); ++i) {
    if (auto early = IndexedAhead(env, files[i], wanted)) indexes[i].emplace(*std::move(early));
  }
  // A loop of one task is a plain call, which leaves the pool free for that task.
  const IndexAhead::Indexer index =
      IndexerFor(env, task, tables, files.size() == 1 ? env.pool : nullptr);
  std::atomic<int> failed_file = files.size();
  env.pool->RunAtLowPriority(files.size(), [&](int i) {
    if (indexes[i] || i > failed_file) return;
    const auto own_wanted = [&] {
      return i > failed_file ? absl::AbortedError("an earlier file has failed") : wanted();
    };
    if (!indexes[i].emplace(index(files[i], i, own_wanted)).ok() && i < failed_file)
      failed_file = i;
  });
  for (std::optional<StatusOr<pb::FileIndex>>& each : indexes) {
    OARLOCK_ASSIGN(*result.add_indexes(), std::move(each).value_or(absl::AbortedError("given up")));
  }
  return OkStatus();
}

Status ReadTablesToMeasure(const TrainerEnv& env, const pb::Task& task, SideTables& tables) {
  const auto& files = task.index().files();
  if (files.empty() || files[0].side_tables().empty()) return OkStatus();
  const auto& paths = files[0].side_tables();
  OARLOCK_ASSIGN(tables, SideTables::Read(*env.storage, files[0].data(),
                                          {paths.begin(), paths.end()}, tables));
  return OkStatus();
}

void StartIndexingAhead(const TrainerEnv& env, const pb::Task& task) {
  const auto& ahead = task.train().index_ahead();
  if (!ahead.empty() && env.index_ahead != nullptr)
    env.index_ahead->Start({ahead.begin(), ahead.end()}, IndexerFor(env, task));
}

}  // namespace oarlock
