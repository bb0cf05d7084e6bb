#include "engine/plan/training_ops.h"

#include <algorithm>

namespace oarlock {
namespace {

bool DropsOut(const pb::OpDesc& op) {
  return op.type() == "dropout" && !AttrOr(op, "is_test", false);
}

// The output in which an op gives the next value of the running statistic `parameter`.
Names MovedStatistic(const OpRegistry& registry, const std::string& parameter,
                     const pb::BlockDesc& block) {
  for (const pb::OpDesc& op : block.ops()) {
    const OpDef* def = IfMeasuresBatch(registry, op);
    if (def == nullptr) continue;
    for (const auto [input, output] : def->statistics.running) {
      if (Arguments(op, def->inputs[input].name) == Names{parameter})
        return Arguments(op, def->outputs[output].name);
    }
  }
  return {};
}

}  // namespace

Status BindTrainingOps(const OpRegistry& registry, pb::ProgramDesc& program,
                       ColumnBinding& columns) {
  const std::string seeds = "rows@SEEDS";
  for (pb::BlockDesc& block : *program.mutable_blocks()) {
    for (pb::OpDesc& op : *block.mutable_ops()) {
      const OpDef* measuring = IfMeasuresBatch(registry, op);
      if (!DropsOut(op) && measuring == nullptr) continue;
      if (block.idx() != 0) return Mistake(op.type(), ": a job trains it only in the first block");
      if (measuring != nullptr) {
        SetAttr(op, measuring->attrs[measuring->statistics.momentum].name, 0.0F);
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
  const Names measured = MovedStatistic(registry, parameter, block);
  std::string sum = parameter + "@SUM";
  OARLOCK_TRY(AppendOp(
      registry, MakeOp("elementwise_mul", {{"X", measured}, {"Y", {row_count}}}, {{"Out", {sum}}}),
      block));
  return sum;
}

pb::ProgramDesc ForPrediction(pb::ProgramDesc program, const OpRegistry& registry) {
  for (pb::OpDesc& op : *program.mutable_blocks(0)->mutable_ops()) {
    if (DropsOut(op) && !Arguments(op, "RowSeeds").empty()) SetInput(op, "RowSeeds", {});
    if (DropsOut(op)) SetAttr(op, "is_test", true);
    if (const OpDef* def = IfMeasuresBatch(registry, op))
      SetAttr(op, def->attrs[def->statistics.frozen_by[0]].name, true);
  }
  return program;
}

}  // namespace oarlock
