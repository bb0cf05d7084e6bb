// An op that does not say that it couples rows must give a batch what it gives the batch's parts.
#include "framework/rows.h"

#include <deque>
#include <set>

#include "kernels/registry.h"
#include "tests/support/op_cases.h"

namespace oarlock {
namespace {

using Ints = std::vector<int32_t>;

// No other size in the cases is 7.
constexpr int64_t kRows = 7;
constexpr int64_t kCut = 3;

bool IsBatch(const Value& value) {
  return !value.offsets.empty() || (!value.shape.empty() && value.shape[0] == kRows);
}

Value RowsOf(Value value, int64_t begin, int64_t end) {
  if (!IsBatch(value)) return value;
  if (!value.offsets.empty()) {
    value.offsets = {value.offsets.begin() + begin, value.offsets.begin() + end + 1};
    std::tie(begin, end) = std::pair(value.offsets.front(), value.offsets.back());
    for (int64_t& offset : value.offsets) offset -= begin;
  }
  const int64_t width = Product(value.shape, 1);
  const auto cut = [&](auto& all) {
    if (!all.empty()) all = {all.begin() + begin * width, all.begin() + end * width};
  };
  cut(value.floats);
  cut(value.ints);
  if (value.bools) cut(*value.bools);
  value.shape[0] = end - begin;
  return value;
}

// The case, and the same with any one attribute changed, or any one weight taken from the batch.
std::vector<OpCase> Variants(const OpDef& def, const OpCase& given) {
  std::vector<OpCase> variants = {given};
  const auto with = [&](const std::string& name, const Attribute& value) {
    SetAttr(variants.emplace_back(given).op, name, value);
  };
  for (const AttrDef& attr : def.attrs) {
    const Attribute value = FindAttr(given.op, attr.name).value_or(attr.default_value);
    if (const bool* flag = std::get_if<bool>(&value)) with(attr.name, !*flag);
    for (const int32_t number : {-2, -1, 0, 1, 2}) {
      if (std::holds_alternative<int32_t>(value)) with(attr.name, number);
      if (!std::holds_alternative<Ints>(value)) continue;
      with(attr.name, Ints{number});
      with(attr.name, Ints{number, -1});
    }
  }
  Random random({1});
  for (const auto& [name, value] : given.inputs) {
    if (IsBatch(value) || value.floats.empty()) continue;
    Shape shape = value.shape;
    shape[0] = kRows;
    variants.emplace_back(given).inputs[name] = RandomFloats(random, shape);
  }
  return variants;
}

class RowsTest : public testing::Test {
 protected:
  // None if the op's shapes do not fit.
  std::optional<StatusOr<Values>> Run(const pb::OpDesc& op, const Values& inputs) const {
    pb::ProgramDesc program = ProgramWith(inputs);
    if (!AppendOp(registry_, op, *program.mutable_blocks(0)).ok()) return std::nullopt;
    Names results;
    for (const SlotDef& slot : Must(registry_.Find(op.type()))->outputs) {
      if (!slot.intermediate)
        std::ranges::copy(Arguments(op, slot.name), std::back_inserter(results));
    }
    return RunProgram(registry_, program, inputs, results);
  }

  bool SaysItCouples(const OpCase& each) const {
    std::deque<Tensor> tensors;
    const OpContext op = Must(
        BindOp(registry_, each.op,
               [&](const std::string& name, const SlotDef&, bool is_output) -> StatusOr<Tensor*> {
                 if (is_output) return &tensors.emplace_back();
                 Tensor& tensor = tensors.emplace_back(each.inputs.at(name).View());
                 if (IsBatch(each.inputs.at(name))) MarkRows(tensor, tensor.shape[0]);
                 return &tensor;
               }));
    Must(InferShapes(op));
    return op.def->couples_rows != nullptr && op.def->couples_rows(op);
  }

  // None if it does not take every batch, which the check of a program sees by itself.
  std::optional<bool> Couples(const OpCase& each) const {
    const auto whole = Run(each.op, each.inputs);
    if (!whole || !whole->ok()) return std::nullopt;
    std::map<std::string, std::vector<float>> joined;
    for (const auto& [begin, end] : {std::pair{int64_t{0}, kCut}, {kCut, kRows}}) {
      Values inputs;
      for (const auto& [name, value] : each.inputs) inputs[name] = RowsOf(value, begin, end);
      const auto part = Run(each.op, inputs);
      if (!part) return std::nullopt;
      if (!part->ok()) return true;
      for (const auto& [name, value] : **part) {
        if (Product(value.shape, 1) != Product((*whole)->at(name).shape, 1)) return true;
        std::ranges::copy(value.floats, std::back_inserter(joined[name]));
      }
    }
    return std::ranges::any_of(**whole, [&](const auto& result) {
      return !testing::Matches(testing::Pointwise(testing::NanSensitiveFloatNear(1e-4F),
                                                  result.second.floats))(joined[result.first]);
    });
  }

  OpRegistry registry_ = BuiltinOps();
};

TEST_F(RowsTest, EveryOpThatCouplesRowsSaysSo) {
  std::set<std::string> tried;
  std::set<std::string> caught;
  for (const OpCase& given : RandomOpCases(1, kRows)) {
    const std::string& type = given.op.type();
    for (const OpCase& each : Variants(*Must(registry_.Find(type)), given)) {
      if (std::ranges::none_of(each.inputs, [](const auto& in) { return IsBatch(in.second); }))
        continue;
      // A job gives each row a seed, in place of its position.
      if (type == "dropout" && Arguments(each.op, "RowSeeds").empty()) continue;
      const std::optional<bool> couples = Couples(each);
      if (couples) tried.insert(type);
      if (!couples.value_or(false)) continue;
      caught.insert(type);
      EXPECT_TRUE(SaysItCouples(each)) << each.op.DebugString();
    }
  }
  EXPECT_THAT(caught, testing::IsSupersetOf({"batch_norm", "concat", "conv2d", "lookup_table_v2",
                                             "matmul_v2", "mean", "reduce_max", "reduce_sum",
                                             "reshape2", "softmax", "transpose2"}));
  // The ops on arrays and blocks are tried in programs: see tests/engine/row_check_test.cc.
  for (const auto& [type, def] : registry_.ops()) {
    const auto is_tensor = [](const SlotDef& slot) { return slot.kind == VarKind::kLodTensor; };
    if (def.forward != nullptr || def.inputs.empty() || def.runs_block() ||
        !std::ranges::all_of(def.inputs, is_tensor) || !std::ranges::all_of(def.outputs, is_tensor))
      continue;
    EXPECT_TRUE(tried.contains(type)) << type << " needs a random case with rows";
  }
}

}  // namespace
}  // namespace oarlock
