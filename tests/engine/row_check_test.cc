// The checks that a user's own program passes before it is trained.
#include "engine/plan/row_check.h"

#include "engine/plan/label_check.h"
#include "engine/plan/probability_check.h"
#include "kernels/registry.h"
#include "models/zoo.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using Ints = std::vector<int32_t>;

// The feeds are `dense.x`, of 6 columns; `values.tags`, a list; `label.b` and then `label.a`.
class OwnProgramTest : public testing::Test {
 protected:
  OwnProgramTest() {
    data_.add_label("a");
    data_.add_label("b");
    data_.add_sparse()->set_name("tags");
    data_.mutable_sparse(0)->set_split("|");
    pb::BlockDesc& block = *program_.mutable_blocks(0);
    AppendFeed(x_, {.shape = {kUnknown, 6}}, block);
    AppendFeed(list_, {.shape = {kUnknown, 1}, .lod = {LodLevel()}}, block);
    AppendFeed("label.b", {.shape = {kUnknown, 1}}, block);
    AppendFeed("label.a", {.shape = {kUnknown, 1}}, block);
  }

  std::string Op(const std::string& type, const Slots& inputs, const Attrs& attrs = {},
                 std::string out = "") {
    if (out.empty()) out = Cat("v", ++count_);
    const std::string& slot = Must(registry_.Find(type))->outputs[0].name;
    Must(AppendOp(registry_, MakeOp(type, inputs, {{slot, {out}}}, attrs), program_, block_));
    return out;
  }
  std::string Of(const std::string& type, const std::string& x, const Attrs& attrs = {}) {
    return Op(type, {{"X", {x}}}, attrs);
  }
  std::string Both(const std::string& type, const std::string& x, const std::string& y,
                   const Attrs& attrs = {}) {
    return Op(type, {{"X", {x}}, {"Y", {y}}}, attrs);
  }
  std::string Reshape(const std::string& x, const Ints& shape) {
    return Of("reshape2", x, {{"shape", shape}});
  }
  std::string Constant(std::vector<int64_t> shape, DataType type = DataType::kFloat32) {
    return Op("fill_constant", {}, {{"shape", shape}, {"dtype", static_cast<int32_t>(type)}});
  }
  std::string Column() { return Both("matmul_v2", x_, Constant({6, 1})); }
  std::string Join(const Names& columns) { return Op("concat", {{"X", columns}}, {{"axis", 1}}); }

  // Has `body` build the block of a `while`.
  void While(const std::string& condition, const std::function<void()>& body) {
    const int child = block_ = Must(AppendBlock(program_, 0));
    body();
    block_ = 0;
    Must(AppendOp(registry_,
                  MakeOp("while", {{"Condition", {condition}}}, {{"StepScopes", {Cat("s", child)}}},
                         {{"sub_block", BlockIndex{child}}}),
                  program_, 0));
  }

  pb::ProgramDesc With(const std::string& prediction, const std::string& loss) {
    const pb::ProgramDesc before = program_;
    Op("assign", {{"X", {prediction}}}, {}, "prediction");
    Op("assign", {{"X", {loss}}}, {}, "loss");
    return std::exchange(program_, before);
  }
  Status CheckRows(const std::string& prediction, const std::string& loss) {
    return CheckRowsAreIndependent(registry_, With(prediction, loss), {}, data_);
  }
  Status CheckLoss(const std::string& loss) { return CheckRows(x_, loss); }
  Status CheckMeanOf(const std::string& losses) { return CheckLoss(Of("mean", losses)); }
  Status CheckLabels(const std::string& prediction) {
    return CheckPredictedLabels(With(prediction, prediction), data_);
  }

  std::string Entropy(const std::string& logit, const std::string& label) {
    return Op("sigmoid_cross_entropy_with_logits", {{"X", {logit}}, {"Label", {label}}});
  }
  std::string LogLoss(const std::string& probability, const std::string& label) {
    return Op("log_loss", {{"Predicted", {probability}}, {"Labels", {label}}});
  }
  std::string Times(const std::string& x, const std::string& y) {
    return Both("elementwise_mul", x, y);
  }
  void ExpectOnlyThisOrder(const std::string& a, const std::string& b) {
    EXPECT_EQ(CheckLabels(Join({a, b})), OkStatus());
    EXPECT_THAT(CheckLabels(Join({b, a})), IsMistake("is for the label"));
  }

  const OpRegistry registry_ = BuiltinOps();
  const std::string x_ = "dense.x";
  const std::string list_ = "values.tags";
  pb::DataConfig data_;
  pb::ProgramDesc program_ = NewProgram();
  int block_ = 0;
  int count_ = 0;
};

TEST_F(OwnProgramTest, AnOpAcrossTheRowsIsNamed) {
  for (const auto& [type, losses] : std::vector<std::pair<std::string, std::string>>{
           {"softmax", Of("softmax", x_, {{"axis", 0}})},
           {"reduce_sum", Of("reduce_sum", x_)},
           {"reduce_max", Both("elementwise_sub", x_, Of("reduce_max", x_))},
           {"mean", Both("elementwise_sub", x_, Of("mean", x_))},
           {"mean", Of("square", Of("mean", x_))},
           {"mean", Both("elementwise_mul", Of("mean", x_), Of("mean", x_))},
           {"mean", Both("elementwise_div", Constant({1}), Of("mean", x_))},
           {"mean", list_},
           {"matmul_v2", Both("matmul_v2", x_, x_, {{"trans_y", true}})},
           {"matmul_v2", Both("matmul_v2", x_, x_, {{"trans_x", true}})},
           {"transpose2", Of("transpose2", x_, {{"axis", Ints{1, 0}}})},
           {"reshape2", Reshape(x_, {-1, 12})},
           {"reshape2", Reshape(x_, {-1, 4})},
           {"reshape2", Reshape(x_, {2, -1})},
           {"concat", Op("concat", {{"X", {x_, x_}}})},
           {"split", Of("split", x_, {{"sections", Ints{100}}})},
           {"elementwise_add", Both("elementwise_add", x_, Constant({100, 6}))},
           {"elementwise_add", Both("elementwise_add", Column(), list_)}}) {
    EXPECT_THAT(CheckMeanOf(losses), IsMistake(Cat("through the op ", type, " on ")));
  }
  EXPECT_THAT(CheckLoss(Of("reduce_sum", x_, {{"reduce_all", true}})), IsMistake("reduce_sum"));
  EXPECT_THAT(CheckLoss(Column()), IsMistake("must be the mean"));
  EXPECT_THAT(CheckRows(Of("mean", x_), Of("mean", x_)), IsMistake("'prediction' couples"));
}

TEST_F(OwnProgramTest, WhatKeepsRowsApartPasses) {
  Of("softmax", x_, {{"axis", 0}});  // Nothing depends on it.
  const std::string penalty = Of("reduce_sum", Constant({3, 3}), {{"reduce_all", true}});
  const std::string by_field = Both("matmul_v2", Reshape(x_, {-1, 3}), Constant({3, 2}));
  for (const std::string& losses :
       {Of("softmax", x_), Reshape(by_field, {-1, 4}), Reshape(Column(), {-1}),
        Of("sequence_pool", list_), Both("elementwise_add", x_, penalty), Of("reduce_mean", x_),
        Both("elementwise_add", Of("mean", x_), penalty),
        Both("elementwise_mul", penalty, Of("mean", x_)),
        Op("sum", {{"X", {Of("mean", x_), Of("scale", Of("mean", Column()))}}})}) {
    EXPECT_EQ(CheckMeanOf(losses), OkStatus()) << losses;
  }
}

TEST_F(OwnProgramTest, ALoopMayNotRunForAsLongAsTheBatchSays) {
  const std::string table = Of("lod_rank_table", list_);
  const std::string index = Constant({1}, DataType::kInt64);
  const auto doubled_while = [&](const std::string& steps) {
    std::string state = Of("assign", x_);
    const std::string running = Both("less_than", index, steps);
    While(running, [&] { Op("scale", {{"X", {state}}}, {{"scale", 2.0F}}, state); });
    return state;
  };
  EXPECT_EQ(CheckMeanOf(doubled_while(Constant({1}, DataType::kInt64))), OkStatus());
  EXPECT_THAT(CheckMeanOf(doubled_while(Op("max_sequence_len", {{"RankTable", {table}}}))),
              IsMistake("max_sequence_len"));
  const Slots ranked = {{"X", {list_}}, {"RankTable", {table}}};
  EXPECT_THAT(CheckMeanOf(doubled_while(Of("lod_array_length", Op("lod_tensor_to_array", ranked)))),
              IsMistake("lod_array_length"));
  const std::string sorted =
      Op("reorder_lod_tensor_by_rank", {{"X", {x_}}, {"RankTable", {table}}});
  EXPECT_THAT(CheckMeanOf(Both("elementwise_add", x_, sorted)), IsMistake("elementwise_add"));
}

TEST_F(OwnProgramTest, WhatALaterPassOfALoopCouplesIsFound) {
  const std::string first = Of("assign", x_);
  const std::string second = Of("assign", x_);
  While(Constant({1}, DataType::kBool), [&] {
    Op("assign", {{"X", {second}}}, {}, first);
    Op("softmax", {{"X", {second}}}, {{"axis", 0}}, second);
  });
  EXPECT_THAT(CheckMeanOf(first), IsMistake("softmax"));
}

TEST_F(OwnProgramTest, AnArrayKeepsTheRowsOfItsElements) {
  const Names index = {Constant({1}, DataType::kInt64)};
  const std::string array = Op("write_to_array", {{"X", {x_}}, {"I", index}});
  const std::string last = Of("increment", Of("lod_array_length", array), {{"step", -1.0F}});
  EXPECT_EQ(CheckMeanOf(Op("read_from_array", {{"X", {array}}, {"I", {last}}})), OkStatus());
}

TEST_F(OwnProgramTest, EachColumnOfThePredictionIsForItsLabel) {
  const auto trained_on = [&](const std::string& logit, const std::string& label) {
    Op("sigmoid_cross_entropy_with_logits", {{"X", {logit}}, {"Label", {label}}});
    return Of("sigmoid", logit);
  };
  EXPECT_THAT(CheckLabels(Column()), IsMistake("does not show which label column 1"));
  const std::string a = trained_on(Column(), "label.a");
  const std::string b = trained_on(Column(), "label.b");
  EXPECT_EQ(CheckLabels(a), OkStatus());
  EXPECT_EQ(CheckLabels(Join({a, b})), OkStatus());
  EXPECT_THAT(CheckLabels(b), IsMistake("served as 'a'"));
  EXPECT_THAT(CheckLabels(Join({a, a})), IsMistake("column 2"));
  const auto wide = [&] { return Both("matmul_v2", x_, Constant({6, 2})); };
  EXPECT_EQ(CheckLabels(trained_on(wide(), Join({"label.a", "label.b"}))), OkStatus());
  EXPECT_THAT(CheckLabels(trained_on(wide(), Join({"label.b", "label.a"}))), IsMistake("'b'"));
  EXPECT_THAT(CheckLabels(Both("elementwise_add", a, "label.b")), IsMistake("only in the loss"));
}

TEST_F(OwnProgramTest, ABiasThatTheLossesShareHidesNoOrder) {
  const std::string a = Column();
  const std::string b = Column();
  const std::string bias = Column();
  Entropy(Both("elementwise_add", b, bias), "label.b");
  Entropy(Both("elementwise_add", a, bias), "label.a");
  ExpectOnlyThisOrder(Of("sigmoid", a), Of("sigmoid", b));
  EXPECT_EQ(CheckLabels(a), OkStatus());
  EXPECT_THAT(CheckLabels(b), IsMistake("is for the label 'b'"));
}

TEST_F(OwnProgramTest, ALabelThatMasksALossIsNotItsLabel) {
  const std::string a = Of("sigmoid", Column());
  const std::string b = Of("sigmoid", Column());
  LogLoss(Times(a, "label.b"), "label.a");
  EXPECT_EQ(CheckLabels(a), OkStatus());
  Times(LogLoss(b, "label.b"), "label.a");
  ExpectOnlyThisOrder(a, b);
}

TEST_F(OwnProgramTest, AProductOfTwoHeadsIsForTheLabelThatTrainsBoth) {
  const std::string click = Of("sigmoid", Column());
  const std::string conversion = Of("sigmoid", Column());
  LogLoss(click, "label.a");
  LogLoss(Times(click, conversion), Times("label.a", "label.b"));
  LogLoss(Times(click, conversion), "label.b");
  EXPECT_EQ(CheckLabels(click), OkStatus());
  ExpectOnlyThisOrder(click, Times(click, conversion));
  ExpectOnlyThisOrder(click, conversion);
}

TEST_F(OwnProgramTest, ALossThatIsSpelledOutShowsTheOrder) {
  const std::string a = Of("sigmoid", Column());
  const std::string b = Of("sigmoid", Both("matmul_v2", Join({x_, a}), Constant({7, 1})));
  Times(Join({"label.b", "label.a"}), Of("log", Join({b, a})));
  ExpectOnlyThisOrder(a, b);
}

TEST_F(OwnProgramTest, AnOrderThatNothingShowsMustBeDeclared) {
  const std::string a = Column();
  const std::string b = Column();
  Entropy(Reshape(Join({a, b}), {-1}), Reshape(Join({"label.a", "label.b"}), {-1}));
  EXPECT_THAT(CheckLabels(Join({a, b})), IsMistake("does not show"));
  Both("elementwise_sub", Join({a, b}), Join({"label.a", "label.b"}));
  ExpectOnlyThisOrder(a, b);
}

TEST_F(OwnProgramTest, OnlyWhatCannotLeaveZeroToOneIsAProbability) {
  const std::string raw = Column();
  const std::string p = Of("sigmoid", raw);
  const auto scaled = [&](const std::string& x, float scale, float bias = 0) {
    return Of("scale", x, {{"scale", scale}, {"bias", bias}});
  };
  for (const std::string& name :
       {Join({p, Times(p, p)}), scaled(p, -1, 1), scaled(Of("tanh", raw), 0.5F, 0.5F),
        Both("elementwise_add", scaled(p, 0.1F), scaled(p, 0.9F)), Of("softmax", x_),
        Of("clip", raw, {{"min", 0.0F}, {"max", 1.0F}})}) {
    EXPECT_TRUE(IsProbability(program_.blocks(0), name)) << name;
  }
  for (const std::string& name :
       {raw, Join({p, raw}), Times(p, raw), scaled(p, 2), Both("elementwise_add", p, p),
        Both("elementwise_sub", p, Of("sigmoid", Column())), Of("clip", raw, {{"min", 0.0F}})}) {
    EXPECT_FALSE(IsProbability(program_.blocks(0), name)) << name;
  }
}

TEST(BuiltInModelsTest, PassTheChecksOfOwnPrograms) {
  const OpRegistry registry = BuiltinOps();
  pb::Job job;
  pb::DataConfig& data = *job.mutable_data();
  data.add_label("a");
  data.add_label("b");
  data.add_dense()->set_name("n");
  pb::SparseColumn& history = *data.add_sparse();
  history.set_name("history");
  history.set_split("|");
  history.set_share("item");
  data.add_sparse()->set_name("item");
  pb::ModelConfig& model = *job.mutable_model();
  model.add_hidden(4);
  model.set_batch_norm(true);
  model.set_dropout(0.5F);
  model.set_cross_layers(1);
  model.set_experts(2);
  for (const char* type : {"lr", "fm", "deepfm", "dcn_v2", "dlrm", "din", "mmoe"}) {
    model.set_type(type);
    const pb::ProgramDesc main = Must(BuildModel(registry, job)).main();
    EXPECT_EQ(CheckRowsAreIndependent(registry, main, Must(PlanPlacement(main)), data), OkStatus());
    EXPECT_EQ(CheckPredictedLabels(main, data), OkStatus()) << type;
  }
}

}  // namespace
}  // namespace oarlock
