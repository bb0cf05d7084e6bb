#include "engine/restore/loading.h"

#include "base/memory.h"
#include "checkpoint/store.h"
#include "data/features/keys.h"
#include "data/features/vector_file.h"
#include "proto/tablets.pb.h"

namespace oarlock {
namespace {

// A built-in model's rows may end in first-order weights.
int VectorWidth(const pb::Job& job, const pb::SparseColumn& feature, const Table& table) {
  if (job.model().has_program()) return table.width();
  return std::min(feature.has_dim() ? feature.dim() : job.model().embedding_dim(), table.width());
}

Status LoadVectors(Storage& storage, const pb::LoadTask& task, const ModelPlan& plan,
                   const pb::SparseColumn& feature, const TabletSet& tablets, Tables& tables) {
  const pb::Manifest& manifest = task.manifest();
  const uint32_t id = FeatureId(feature.name());
  std::vector<Table*> holders;
  for (size_t t = 0; t < tables.size(); ++t) {
    const auto is_it = [&](int each) { return plan.feature_ids[each] == id; };
    if (std::ranges::any_of(plan.columns.table_features[t], is_it))
      holders.push_back(tables[t].get());
  }
  if (holders.size() != 1) {
    return Mistake("data.sparse, ", Quote(feature.name()),
                   ": init_from needs the feature to be in one table, and it is in ",
                   holders.size());
  }
  Table& table = *holders[0];
  Tally replaced;
  return ReadVectors(storage, manifest.job().data(), feature,
                     VectorWidth(manifest.job(), feature, table),
                     /*ids=*/nullptr, [&](uint64_t key, std::span<const float> vector) {
                       if (!tablets[TabletOf(key)]) return OkStatus();
                       return table.rows().Overlay(table.NewRecord(key, id, vector), replaced);
                     });
}

// The least that training takes: the weights and their optimizer's state, a copy of both for a
// save, and a gradient.
Status CheckRoomToTrain(const ModelPlan& plan, const pb::Job& job) {
  constexpr int64_t kLeastCheckedBytes = int64_t{16} << 20;
  OARLOCK_ASSIGN(const Optimizer optimizer, Optimizer::Create(job.optimizer().dense()));
  int64_t bytes = 0;
  for (const DensePlacement& dense : plan.placement.dense) {
    const int64_t width = dense.shape.empty() ? 1 : dense.shape.back();
    const int64_t floats = 3 * width + 2 * optimizer.StateFloats(width);
    bytes += Product(dense.shape) / width * floats * int64_t{sizeof(float)};
  }
  const Status status = bytes < kLeastCheckedBytes ? OkStatus() : RequireFreeMemory(bytes);
  if (status.ok()) return OkStatus();
  return Error(status.code(), "training ", Count(plan.dense_floats(), "dense weight"),
               " takes at least ", SizeText(bytes), " of memory in each trainer, but ",
               Message(status), ". Give the job more memory, or use a smaller model");
}

StatusOr<Inheritance> InheritanceOf(const OpRegistry& ops, const pb::LoadTask& task) {
  return Inheritance::Plan(&ops, &task.manifest().job(), task.manifest().model(), &task.parent());
}

}  // namespace

StatusOr<DenseState> DenseOfTask(const OpRegistry& ops, const ModelPlan& plan, Storage& storage,
                                 const pb::LoadTask& task) {
  OARLOCK_TRY(CheckRoomToTrain(plan, task.manifest().job()));
  OARLOCK_ASSIGN(DenseState dense,
                 DenseState::Load(ops, plan, storage, task.checkpoint_dir(), task.manifest()));
  if (!task.has_parent()) return dense;
  OARLOCK_ASSIGN(const Inheritance inheritance, InheritanceOf(ops, task));
  OARLOCK_TRY(Annotate(inheritance.FillDense(storage, task.parent_checkpoint_dir(), dense),
                       "train.init_from"));
  return dense;
}

StatusOr<Tables> TablesOfTask(const OpRegistry& ops, Storage& storage, const pb::LoadTask& task,
                              const TabletSet& tablets) {
  const pb::Manifest& manifest = task.manifest();
  OARLOCK_ASSIGN(Tables tables, LoadTables(storage, task.checkpoint_dir(), manifest, tablets));
  if (!manifest.parts().empty()) return tables;
  std::optional<Inheritance> inheritance;
  if (task.has_parent()) {
    OARLOCK_ASSIGN(inheritance, InheritanceOf(ops, task));
    OARLOCK_TRY(
        Annotate(inheritance->FillTables(storage, task.parent_checkpoint_dir(), tablets, tables),
                 "train.init_from"));
  }
  for (const pb::SparseColumn& feature : manifest.job().data().sparse()) {
    if (!feature.has_init_from() ||
        (inheritance && inheritance->HasRowsOf(FeatureId(feature.name()))))
      continue;
    OARLOCK_ASSIGN(const ModelPlan plan, PlanModel(ops, manifest.model(), manifest.job().data()));
    OARLOCK_TRY(LoadVectors(storage, task, plan, feature, tablets, tables));
  }
  return tables;
}

}  // namespace oarlock
