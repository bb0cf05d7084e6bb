#include "engine/plan/training_ops.h"

#include <algorithm>

namespace oarlock {
namespace {

bool DropsOut(const pb::OpDesc& op) {
  return op.type() == "dropout" && !AttrOr(op, "is_test", false);
}

}  // namespace

Status BindTrainingOps(pb::ProgramDesc& program, ColumnBinding& columns) {
  const std::string seeds = "rows@SEEDS";
  for (pb::BlockDesc& block : *program.mutable_blocks()) {
    for (pb::OpDesc& op : *block.mutable_ops()) {
      if (!DropsOut(op) && !MeasuresBatch(op)) continue;
      if (block.idx() != 0) return Mistake(op.type(), ": a job trains it only in the first block");
      if (MeasuresBatch(op)) {
        SetAttr(op, "momentum", 0.0F);
        continue;
      }
      const std::string input = Arguments(op, "X")[0];
      OARLOCK_ASSIGN(const Tensor x, Describe(*FindVar(block, input)));
      if (!x.lod.empty() || x.shape[0] != kUnknown) {
        return Mistake("dropout: in a job, its input needs one row for each of the batch's, which ",
                       Quote(input), " has not; pool a sequence first");
      }
      SetInput(op, "RowSeeds", {seeds});
      columns.feeds[seeds] = {FeedSource::Kind::kRowSeeds};
    }
  }
  if (!columns.feeds.contains(seeds)) return OkStatus();
  if (AddFeed(seeds, {.type = DataType::kInt64, .shape = {kUnknown}}, *program.mutable_blocks(0)) ==
      seeds) {
    return OkStatus();
  }
  return Mistake("the name ", seeds, " is kept for the trainer");
}

StatusOr<std::string> AppendStatistic(const OpRegistry& registry, const std::string& parameter,
                                      const std::string& row_count, pb::BlockDesc& block) {
  const pb::OpDesc& norm = *std::ranges::find_if(block.ops(), [&](const pb::OpDesc& op) {
    return MeasuresBatch(op) && std::ranges::count(InputNames(op), parameter) > 0;
  });
  const Names measured =
      Arguments(norm, Arguments(norm, "Mean")[0] == parameter ? "MeanOut" : "VarianceOut");
  std::string sum = parameter + "@SUM";
  OARLOCK_TRY(AppendOp(
      registry, MakeOp("elementwise_mul", {{"X", measured}, {"Y", {row_count}}}, {{"Out", {sum}}}),
      block));
  return sum;
}

pb::ProgramDesc ForPrediction(pb::ProgramDesc program) {
  for (pb::OpDesc& op : *program.mutable_blocks(0)->mutable_ops()) {
    if (DropsOut(op) && !Arguments(op, "RowSeeds").empty()) SetInput(op, "RowSeeds", {});
    if (DropsOut(op) || MeasuresBatch(op)) SetAttr(op, "is_test", true);
  }
  return program;
}

}  // namespace oarlock
