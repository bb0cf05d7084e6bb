#include "trainer/indexing.h"

#include "base/log.h"
#include "data/order/index.h"

namespace oarlock {
namespace {

IndexAhead::Indexer IndexerFor(const TrainerEnv& env, const pb::Task& task) {
  return [storage = env.storage, cache_dir = env.index_cache_dir,
          name = Cat(task.term().generation(), "-", task.id())](const pb::IndexTask& index,
                                                                int number, StillWanted wanted) {
    return IndexFile(*storage, index.path(), index.data(),
                     {.cache_dir = cache_dir,
                      .spool_dir = index.spool_dir(),
                      .spool_name = number > 0 ? Cat(name, "-", number) : name,
                      .file = index.file(),
                      .wanted = std::move(wanted)});
  };
}

}  // namespace

StatusOr<pb::FileIndex> Index(const TrainerEnv& env, const pb::Task& task, Member& member) {
  const auto wanted = [&] { return member.CheckTask(); };
  std::optional<pb::FileIndex> early;
  if (env.index_ahead != nullptr) early = env.index_ahead->Take(task.index(), wanted);
  if (early &&
      env.storage->Stat(task.index().path()).value_or(FileInfo()).stamp == early->file().stamp()) {
    LogInfo(Escape(task.index().path()), " was indexed ahead");
    return *std::move(early);
  }
  return IndexerFor(env, task)(task.index(), 0, wanted);
}

void StartIndexingAhead(const TrainerEnv& env, const pb::Task& task) {
  const auto& ahead = task.train().index_ahead();
  if (!ahead.empty() && env.index_ahead != nullptr)
    env.index_ahead->Start({ahead.begin(), ahead.end()}, IndexerFor(env, task));
}

}  // namespace oarlock
