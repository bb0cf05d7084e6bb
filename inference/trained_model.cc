#include "inference/trained_model.h"

#include "checkpoint/address.h"
#include "checkpoint/part.h"
#include "checkpoint/side_parts.h"
#include "checkpoint/tables.h"
#include "engine/plan/training_ops.h"
#include "engine/restore/dense_state.h"
#include "framework/var_index.h"
#include "inference/known_values.h"
#include "inference/named_outputs.h"
#include "inference/recipe.h"
#include "kernels/registry.h"
#include "models/conventions.h"
#include "proto/features.h"
#include "settings/defaults.h"

namespace oarlock {
namespace {

class LoadedTable final : public RowSource {
 public:
  LoadedTable(std::unique_ptr<Table> table, int width) : table_(std::move(table)), width_(width) {}

  int width() const override { return width_; }
  Status Read(std::span<const uint64_t> keys, float* rows, uint8_t* found) const override {
    ThreadPool this_thread(1);
    std::vector<uint32_t> numbers(found != nullptr ? keys.size() : 0);
    OARLOCK_TRY(table_->ReadRows(keys, Table::Missing::kZeros, {rows, keys.size() * width_},
                                 numbers, this_thread));
    std::ranges::transform(numbers, found, [](uint32_t number) { return number != 0; });
    return OkStatus();
  }

 private:
  std::unique_ptr<Table> table_;
  int width_;
};

void SetRecipe(pb::DataConfig recipe, pb::Export& origin) {
  origin.clear_inputs();
  for (const auto& [name, like] : RecipeInputs(recipe)) *origin.add_inputs() = MakeVar(name, like);
  *origin.mutable_recipe() = std::move(recipe);
}

pb::Export OriginOf(const std::string& job_dir, const pb::Manifest& manifest) {
  pb::Export origin;
  origin.set_job_dir(job_dir);
  origin.set_step(manifest.progress().step());
  origin.set_model_digest(ModelDigest(manifest));
  origin.set_key_version(manifest.key_version());
  SetRecipe(RecipeOf(manifest.job().data()), origin);
  for (pb::FeatureCoverage& feature : CoverageOf(manifest))
    *origin.add_coverage() = std::move(feature);
  return origin;
}

// A column that only the loss reads is not known when the model is served.
void KeepOnlyFeaturesOf(const pb::ProgramDesc& program, pb::Export& origin) {
  pb::DataConfig recipe = origin.recipe();
  NarrowRecipe(FeedNames(program.blocks(0)), recipe);
  if (recipe.dense().empty() && recipe.sparse().empty()) return;  // Nothing would count the rows.
  SetRecipe(std::move(recipe), origin);
}

}  // namespace

Status WithLatestCheckpoint(
    Storage& storage, const std::string& job_dir,
    absl::FunctionRef<Status(const std::string&, const pb::Manifest&)> use) {
  const CheckpointAddress address = CheckpointAddress::Parse(storage, job_dir);
  Status failure;
  for (int64_t tried_step = -1;;) {
    OARLOCK_ASSIGN(const pb::Manifest manifest, FindModel(storage, address));
    if (manifest.progress().step() == tried_step) return failure;
    tried_step = manifest.progress().step();
    failure = use(CheckpointDir(address.job_dir), manifest);
    // Only a part that is gone can be the job's doing.
    if (!absl::IsDataLoss(failure) && !absl::IsNotFound(failure)) return failure;
  }
}

StatusOr<StoredModel> ModelWithoutTables(Storage& storage, const std::string& job_dir,
                                         const std::string& checkpoint_dir,
                                         const pb::Manifest& manifest, bool whole_program) {
  const OpRegistry ops = BuiltinOps();
  OARLOCK_ASSIGN(const ModelPlan plan, PlanModel(ops, manifest.model(), manifest.job().data()));
  OARLOCK_ASSIGN(const DenseState dense,
                 DenseState::Load(ops, plan, storage, checkpoint_dir, manifest));
  OARLOCK_ASSIGN(const std::string origin_dir,
                 storage.Resolve(CheckpointAddress::Parse(storage, job_dir).job_dir));
  StoredModel model{.origin = OriginOf(origin_dir, manifest)};
  OARLOCK_ASSIGN(SideTables side_tables, ReadSideParts(storage, checkpoint_dir, manifest));
  model.side_tables = std::make_shared<SideTables>(std::move(side_tables));
  model.program = ForPrediction(manifest.model().main());
  if (!whole_program) {
    OARLOCK_ASSIGN(model.program, Prune(model.program, {std::string(kPredictionFetch)}));
    KeepOnlyFeaturesOf(model.program, *model.origin);
  }
  const VarIndex vars(model.program);
  for (size_t i = 0; i < plan.placement.dense.size(); ++i) {
    const auto& [name, shape, momentum] = plan.placement.dense[i];
    if (vars.FindIn(0, name) == nullptr) continue;
    const auto bytes =
        std::as_bytes(std::span(dense.weights).subspan(plan.dense_offsets[i], Product(shape)));
    model.weights[name] = std::make_shared<HostTensor>(
        HostTensor{.shape = shape, .bytes = {bytes.begin(), bytes.end()}});
  }
  return model;
}

StatusOr<StoredModel> OpenJob(Storage& storage, const std::string& job_dir, bool whole_program) {
  StoredModel model;
  OARLOCK_TRY(WithLatestCheckpoint(
      storage, job_dir, [&](const std::string& dir, const pb::Manifest& manifest) -> Status {
        OARLOCK_ASSIGN(model, ModelWithoutTables(storage, job_dir, dir, manifest, whole_program));
        OARLOCK_ASSIGN(const Placement placement, PlanPlacement(manifest.model().main()));
        OARLOCK_ASSIGN(Tables tables, LoadTables(storage, dir, manifest));
        for (size_t t = 0; t < tables.size(); ++t) {
          const TablePlacement& table = placement.tables[t];
          model.tables[table.name] =
              std::make_shared<LoadedTable>(std::move(tables[t]), table.width);
        }
        return OkStatus();
      }));
  return model;
}

}  // namespace oarlock
