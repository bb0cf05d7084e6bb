#include "inference/analysis.h"

#include <algorithm>
#include <array>

#include <absl/strings/str_join.h>

#include "base/storage.h"
#include "framework/blocks.h"
#include "framework/passes.h"
#include "interop/paddle/upgrade.h"

namespace oarlock {
namespace {

// Fusions trust the declared shapes, and what control-flow ops list.
template <void (*kFuse)(pb::BlockDesc&)>
Status Fuse(Analysis& analysis) {
  OARLOCK_TRY(CheckProgram(analysis.registry, analysis.program));
  ListUses(analysis.registry, analysis.program);
  kFuse(analysis.block());
  return OkStatus();
}

constexpr std::array<Pass, 8> kPasses = {{
    {"upgrade_ops", "Rewrites Paddle's other op forms into Oarlock's", UpgradeOps},
    {"drop_training_ops",
     "Drops backward, optimizer and dead ops, dropout, and ops that change nothing",
     DropTrainingOps},
    {"fold_constants", "Computes what depends only on parameters, once", FoldConstants},
    {"fold_batch_norm", "Folds batch norm into the convolution or matrix product before it",
     FoldBatchNorm},
    {"fuse_embedding_pool", "Fuses the lookups, pooling and concat of many features",
     Fuse<FuseEmbeddingPool>},
    {"fuse_dense", "Fuses matrix products with their bias and ReLU", Fuse<FuseDense>},
    {"fuse_fields", "Fuses pooled fields with their pairwise term and first layer",
     Fuse<FuseFields>},
    {"plan_memory", "Lets values that are not needed at the same time share memory", PlanMemory},
}};

Status CheckNames(const std::set<std::string>& skipped) {
  Names known;
  for (const Pass& pass : kPasses) known.emplace_back(pass.name);
  for (const std::string& name : skipped) {
    if (std::ranges::count(known, name) > 0) continue;
    return Mistake("there is no pass ", Quote(name), "; the nearest is ",
                   Quote(Nearest(name, known)));
  }
  return OkStatus();
}

// One that is passed over would shift the positions of the others.
Status CheckFeedsAndFetches(const pb::BlockDesc& block) {
  for (const pb::OpDesc& op : block.ops()) {
    if (op.type() != "feed" && op.type() != "fetch") continue;
    const size_t count = Arguments(op, op.type() == "feed" ? "Out" : "X").size();
    if (count != 1) return Mistake(op.type(), ": it must name one variable, not ", count);
  }
  if (!FetchNames(block).empty()) return OkStatus();
  return Mistake("the program fetches nothing, so it is no inference model");
}

// Also drops the unknown ops that no fetch needs, as no pass could check them.
Status CheckOpsAreKnown(Analysis& analysis) {
  const Names fetches = FetchNames(analysis.block());

  const auto unknown_in = [&](const pb::ProgramDesc& program) {
    std::set<std::string> types;
    for (const pb::BlockDesc& block : program.blocks()) {
      for (const pb::OpDesc& op : block.ops()) {
        if (!analysis.registry.ops().contains(op.type()) && !CanUpgrade(op.type()))
          types.insert(Quote(op.type()));
      }
    }
    return types;
  };
  if (unknown_in(analysis.program).empty()) return CheckNesting(analysis.program);
  OARLOCK_ASSIGN(analysis.program, ForwardOnly(analysis.program));
  OARLOCK_ASSIGN(analysis.program, Prune(analysis.program, fetches));
  const std::set<std::string> unknown = unknown_in(analysis.program);
  if (unknown.empty()) return OkStatus();
  return Mistake("the model needs ", Count(std::ssize(unknown), "unknown op"), ": ",
                 absl::StrJoin(unknown, ", "));
}

Status Dump(const PassOptions& options, size_t number, std::string_view name,
            const Analysis& analysis) {
  if (options.dump_folder.empty()) return OkStatus();
  return LocalStorage().Replace(Cat(options.dump_folder, "/", number, "-", name, ".dot"),
                                ToGraphviz(analysis.program));
}

void DropUnusedWeights(Analysis& analysis) {
  std::set<std::string> used;
  for (const pb::OpDesc& op : analysis.block().ops()) {
    for (const std::string& name : UsesOf(analysis.program, op).reads) used.insert(name);
  }
  std::erase_if(analysis.weights, [&](const auto& weight) { return !used.contains(weight.first); });
}

// What a pass may change, but for the bookkeeping in attributes.
std::string Outline(const Analysis& analysis) {
  std::string text = Cat(analysis.buffers.size());
  for (const pb::OpDesc& op : analysis.program.blocks(0).ops()) {
    text += Cat("\n", op.type(), " ", absl::StrJoin(InputNames(op), " "), " ",
                absl::StrJoin(OutputNames(op), " "));
  }
  return text;
}

}  // namespace

std::span<const Pass> ServingPasses() { return kPasses; }

StatusOr<std::vector<PassReport>> Analyze(const PassOptions& options, Analysis& analysis) {
  OARLOCK_TRY(CheckNames(options.skipped));
  OARLOCK_TRY(Dump(options, 0, "stored", analysis));
  OARLOCK_TRY(CheckFeedsAndFetches(analysis.block()));
  OARLOCK_TRY(CheckOpsAreKnown(analysis));
  std::vector<PassReport> reports;
  for (const Pass& pass : kPasses) {
    OARLOCK_TRY(pass.run == DropTrainingOps ? CheckNoSettingIsIgnored(analysis) : OkStatus());
    if (options.skipped.contains(std::string(pass.name))) continue;
    const std::string before = Outline(analysis);
    OARLOCK_TRY(Annotate(pass.run(analysis), pass.name));
    DropUnusedWeights(analysis);
    reports.push_back(
        {std::string(pass.name), Outline(analysis) != before, analysis.block().ops_size()});
    OARLOCK_TRY(Dump(options, &pass - kPasses.data() + 1, pass.name, analysis));
  }
  OARLOCK_TRY(CheckProgram(analysis.registry, analysis.program));
  return reports;
}

}  // namespace oarlock
