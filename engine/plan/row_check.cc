// Follows the batch through the program, with the shapes that it would have: see framework/rows.h.
#include "engine/plan/row_check.h"

#include <deque>
#include <set>

#include "framework/blocks.h"
#include "framework/limits.h"
#include "framework/rows.h"
#include "framework/var_index.h"
#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// How a variable depends on the batch.
struct Dependence {
  enum Kind : uint8_t {
    kNone,
    kByRow,    // Each of its rows, on one of the batch's.
    kMean,     // It is the mean over the rows of something that depends on one row.
    kCoupled,  // In any other way.
  };
  Kind kind = kNone;
  Tensor like;                // For kByRow.
  std::string cause;          // For the last two: the op that coupled the rows, in words.
  bool counts_steps = false;  // That op gave the number of a recurrence's steps.

  bool HasSameForm(const Dependence& other) const {
    return kind == other.kind && counts_steps == other.counts_steps &&
           MarkedRows(like) == MarkedRows(other.like);
  }
};

Dependence Coupled(std::string cause) { return {Dependence::kCoupled, {}, std::move(cause)}; }

// For a variable that may hold either.
Dependence Either(Dependence a, Dependence b) {
  if (a.kind < b.kind) std::swap(a, b);
  if (a.kind == Dependence::kMean && b.kind == Dependence::kByRow) return Coupled(a.cause);
  if (a.kind != b.kind) return a;
  if (a.kind == Dependence::kByRow) return MarkedRows(a.like) >= MarkedRows(b.like) ? a : b;
  return a.counts_steps ? b : a;
}

std::string Named(const pb::OpDesc& op) {
  const Names inputs = InputNames(op);
  return Cat("the op ", Escape(op.type()), inputs.empty() ? "" : " on " + Quote(inputs[0]));
}

// The batch's rows, if the first axis of `tensor` has them.
int64_t RowsIn(const Tensor& tensor) {
  for (const int64_t rows : {kStepRows, kListRows, kExampleRows}) {
    if (!tensor.shape.empty() && tensor.shape[0] > 0 && tensor.shape[0] % rows == 0) return rows;
  }
  return 0;
}

class RowTracer {
 public:
  RowTracer(const OpRegistry& registry, const pb::ProgramDesc& program, const Placement& placement,
            const pb::DataConfig& data)
      : registry_(registry), program_(program), vars_(program) {
    for (const DensePlacement& dense : placement.dense) {
      if (dense.momentum) statistics_.insert(dense.name);
    }
    for (const pb::SparseColumn& feature : data.sparse()) {
      if (IsList(feature)) lists_.insert({SparseFeed(feature.name()), ValuesFeed(feature.name())});
    }
  }

  Status Trace(int block) {
    for (const pb::OpDesc& op : program_.blocks(block).ops()) {
      if (++work_ > kMostLoopWork) return Mistake("its loops are nested too deeply to be checked");
      if (op.type() == "fetch") continue;
      OARLOCK_ASSIGN(const OpDef* def, registry_.Find(op.type()));
      if (op.type() == "feed") {
        OARLOCK_TRY(TraceFeed(OutputNames(op)[0], block));
      } else {
        OARLOCK_TRY(def->runs_block() ? TraceBlockOp(*def, op, block) : TraceOp(*def, op, block));
      }
    }
    return OkStatus();
  }

  const Dependence& Of(std::string_view name, int block = 0) {
    return dependences_[vars_.Find(block, name)];
  }

 private:
  // A child block may not run, so an outer variable may keep what it had.
  void Write(const std::string& name, int block, Dependence value) {
    const pb::VarDesc* var = vars_.Find(block, name);
    const bool is_outer = block > 0 && vars_.Find(program_.blocks(block).parent_idx(), name) == var;
    dependences_[var] = is_outer ? Either(dependences_[var], std::move(value)) : std::move(value);
  }

  Status TraceFeed(const std::string& name, int block) {
    OARLOCK_ASSIGN(Tensor like, Describe(*vars_.Find(block, name)));
    // Binding the columns refuses any other.
    if (like.kind != VarKind::kLodTensor || like.shape.empty()) return OkStatus();
    like.shape[0] = lists_.contains(FoldCase(name)) ? kListRows : kExampleRows;
    MarkRows(like, like.shape[0]);
    for (LodLevel& level : like.lod) level.sequences = kExampleRows;
    Write(name, block, {Dependence::kByRow, like});
    return OkStatus();
  }

  Status TraceBlockOp(const OpDef& def, const pb::OpDesc& op, int block) {
    const Names writes = UsesOf(program_, op).writes;
    for (bool has_changed = true; has_changed;) {
      std::vector<Dependence> before;
      for (const std::string& name : writes) before.push_back(Of(name, block));
      OARLOCK_TRY(Trace(ChildBlocks(op)[0]));
      has_changed = false;
      for (size_t i = 0; i < writes.size(); ++i)
        has_changed |= !before[i].HasSameForm(Of(writes[i], block));
    }
    Dependence condition = Of(Arguments(op, def.inputs[0].name)[0], block);
    if (condition.kind == Dependence::kNone) return OkStatus();
    if (condition.kind != Dependence::kCoupled) condition = Coupled(Named(op));
    for (const std::string& name : writes) {
      // More steps for a longer list add no rows for the shorter ones.
      if (condition.counts_steps && MarkedRows(Of(name, block).like) == kStepRows) continue;
      Write(name, block, Either(Of(name, block), condition));
    }
    return OkStatus();
  }

  Status TraceOp(const OpDef& def, const pb::OpDesc& op, int block) {
    Dependence all;
    for (const SlotDef& slot : def.inputs) {
      for (const std::string& name : InputsOf(op, slot)) all = Either(all, Of(name, block));
    }
    if (all.kind == Dependence::kByRow) return TraceRows(op, block);
    if (all.kind == Dependence::kMean && !IsLinearInMeans(op, block)) all = Coupled(all.cause);
    for (const std::string& name : OutputNames(op)) Write(name, block, all);
    return OkStatus();
  }

  bool IsLinearInMeans(const pb::OpDesc& op, int block) {
    static const std::set<std::string> linear = {
        "assign",      "concat",     "elementwise_add", "elementwise_sub", "mean",
        "reduce_mean", "reduce_sum", "reshape2",        "scale",           "split",
        "squeeze2",    "sum",        "transpose2",      "unsqueeze2"};
    if (linear.contains(op.type())) return true;
    const auto is_fixed = [&](const char* slot) {
      return Of(Arguments(op, slot)[0], block).kind == Dependence::kNone;
    };
    if (op.type() == "elementwise_div") return is_fixed("Y");
    return (op.type() == "elementwise_mul" || op.type() == "matmul_v2") &&
           (is_fixed("X") || is_fixed("Y"));
  }

  // Some inputs of `op` depend on the batch, and all of those by row.
  Status TraceRows(const pb::OpDesc& op, int block) {
    std::deque<Tensor> inputs;
    std::map<std::string, Tensor> outputs;
    const auto resolve = [&](const std::string& name, const SlotDef& slot,
                             bool is_output) -> StatusOr<Tensor*> {
      if (is_output) return &(outputs[name] = {.kind = VarKind::kNothing});
      if (Of(name, block).kind == Dependence::kByRow)
        return &inputs.emplace_back(Of(name, block).like);
      const pb::VarDesc* var = vars_.Find(block, name);
      if (var == nullptr) return &inputs.emplace_back(Tensor{slot.kind});
      OARLOCK_ASSIGN(inputs.emplace_back(), Describe(*var));
      return &inputs.back();
    };
    OARLOCK_ASSIGN(const OpContext context, BindOp(registry_, op, resolve));
    std::optional<Dependence> coupled;
    if (!InferShapes(context).ok()) {
      coupled = Coupled(Named(op) + ", whose shapes do not fit for every batch");
    } else if (context.def->couples_rows != nullptr && context.def->couples_rows(context)) {
      coupled = Coupling(op, context);
    }
    for (auto& [name, like] : outputs) {
      if (coupled) {
        Write(name, block, *coupled);
      } else if (inputs[0].kind == VarKind::kTensorArray && context.def->outputs[0].constant) {
        Write(name, block, {});  // Its length is the program's doing.
      } else {
        InferRows(inputs, like);
        Write(name, block,
              HasRows(like) ? Dependence{Dependence::kByRow, like} : Coupled(Named(op)));
      }
    }
    return OkStatus();
  }

  // None if a job makes up for it.
  std::optional<Dependence> Coupling(const pb::OpDesc& op, const OpContext& context) const {
    const auto is_statistic = [&](const std::string& name) { return statistics_.contains(name); };
    if (RowsIn(context.Out()) != 0 && std::ranges::any_of(InputNames(op), is_statistic))
      return std::nullopt;
    Dependence result = Coupled(Named(op));
    result.counts_steps = context.def->outputs[0].type == DataType::kInt64;
    if (op.type() != "mean" && op.type() != "reduce_mean") return result;
    if (MarkedRows(context.In(0)) == kExampleRows) {
      result.kind = Dependence::kMean;
    } else {
      result.cause += ", which has a row for each value of a list; pool each list first";
    }
    return result;
  }

  // Fills in what the shape rule left to the run, and marks the rows.
  static void InferRows(const std::deque<Tensor>& inputs, Tensor& output) {
    const Tensor& first = *std::ranges::find_if(inputs, HasRows);
    if (output.kind == VarKind::kRankTable) {
      MarkRows(output, kStepRows);
      return;
    }
    if (output.shape.empty()) {
      MarkRows(output, 0);
      return;
    }
    const bool has_new_lists = !output.lod.empty() && output.lod[0].sequences == kUnknown;
    if (std::ranges::count(inputs, VarKind::kRankTable, &Tensor::kind) > 0) {
      output.shape[0] = output.lod.empty() ? kStepRows : kListRows;
      if (has_new_lists) output.lod[0].sequences = kExampleRows;
    } else if (output.shape[0] == kUnknown) {
      // An array and its elements are alike. Repeated lists are not one for each example.
      const bool is_element =
          output.kind == VarKind::kTensorArray || first.kind == VarKind::kTensorArray;
      output.shape[0] = has_new_lists && !is_element ? kListRows : first.shape[0];
      if (has_new_lists)
        output.lod[0].sequences =
            is_element && !first.lod.empty() ? first.lod[0].sequences : kListRows;
    }
    MarkRows(output, RowsIn(output));
  }

  const OpRegistry& registry_;
  const pb::ProgramDesc& program_;
  VarIndex vars_;
  std::set<std::string> statistics_;
  std::set<std::string> lists_;  // The feeds that have any number of values a row.
  std::map<const pb::VarDesc*, Dependence> dependences_;
  int64_t work_ = 0;
};

}  // namespace

Status CheckRowsAreIndependent(const OpRegistry& registry, const pb::ProgramDesc& program,
                               const Placement& placement, const pb::DataConfig& data) {
  RowTracer tracer(registry, program, placement, data);
  OARLOCK_TRY(tracer.Trace(0));
  for (const std::string_view name : {kPredictionFetch, kLossFetch}) {
    const Dependence& result = tracer.Of(name);
    const bool is_loss = name == kLossFetch;
    if (is_loss && result.kind == Dependence::kByRow)
      return Mistake("'loss' must be the mean over the rows; end it with the op mean");
    if (result.kind < (is_loss ? Dependence::kCoupled : Dependence::kMean)) continue;
    return Mistake(
        Quote(name), " couples the rows of a batch, through ", result.cause,
        ". Threads and trainers split a batch, so the model would depend on their number. Compute ",
        is_loss ? "each row's loss from that row alone, and end with the mean over the rows"
                : "each row's prediction from that row alone",
        "; only batch norm may look at other rows");
  }
  return OkStatus();
}

}  // namespace oarlock
