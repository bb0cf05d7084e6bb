#include "pserver/worker.h"

#include "table/tablet.h"

namespace oarlock {

Status PserverWorker::Run(const pb::Task& task, Member& member, pb::TaskResult& result) {
  Status status;
  StatusOr<Pserver::Cut> cut;
  WithPserver([&](Pserver& pserver) {
    if (task.has_load()) {
      status = pserver.Load(task);
    } else if (task.has_save()) {
      cut = pserver.BeginCut(task.save());
      status = cut.status();
    } else if (task.has_poll()) {
      status = pserver.AdvanceTo(task.poll().steps(), task.poll().grants());
    } else {
      status = absl::UnimplementedError("this pserver does not know the task");
    }
    member.Publish(pserver.Report());
  });
  result.mutable_failure()->set_damaged_part(DamagedPartOf(status));
  if (!status.ok() || !task.has_save()) return status;
  const auto write = [this, cut = *std::move(cut), save = task.save()] {
    StatusOr<pb::Part> part = Write(cut, save);
    WithPserver([&](Pserver& pserver) { pserver.EndCut(cut); });
    return part;
  };
  return member.Save(task, write, result);
}

StatusOr<pb::Part> PserverWorker::Write(const Pserver::Cut& cut, const pb::SaveTask& task) {
  OARLOCK_ASSIGN(PartWriter writer,
                 PartWriter::Create(*storage_, cut.checkpoint_dir, task.part(), task.layer()));
  writer.BypassCache(true);
  if (cut.dense) cut.dense->state.Write(cut.dense->parameters, writer);
  for (size_t set = 0; set < cut.sets.size(); ++set) {
    const auto& [name, layout] = cut.sets[set];
    for (int tablet = 0; tablet < kTablets && writer.status().ok(); ++tablet) {
      StatusOr<Slice> slice;
      bool is_congested = false;
      WithPserver([&](Pserver& pserver) {
        is_congested = pserver.IsCongested();
        slice = pserver.TakeSlice(cut, set, tablet);
      });
      // Steps now wait for a disk that is too slow, and the page cache can take the rest sooner.
      if (is_congested) writer.BypassCache(false);
      if (!slice.ok()) {
        writer.Discard();
        return slice.status();
      }
      writer.AddSlice(name, layout, tablet, *slice);
    }
  }
  return writer.Finish();
}

}  // namespace oarlock
