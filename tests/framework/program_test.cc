#include "framework/program.h"

#include "base/storage.h"
#include "framework/backward.h"
#include "framework/passes.h"
#include "framework/placement.h"
#include "kernels/registry.h"
#include "models/zoo.h"
#include "tests/support/check.h"
#include "tests/support/program_run.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

class ProgramTest : public testing::Test {
 protected:
  pb::BlockDesc& block() { return *program_.mutable_blocks(0); }
  Status Append(std::string_view type, const Slots& inputs, const Names& outs,
                const Attrs& attrs = {}) {
    return AppendOp(ops_, MakeOp(type, inputs, {{"Out", outs}}, attrs), block());
  }
  std::vector<float> Fetch(const std::string& name) {
    return Must(RunProgram(ops_, program_, values_, {name}))[name].floats;
  }
  int CountOps(std::string_view type) {
    return static_cast<int>(std::ranges::count(block().ops(), type, &pb::OpDesc::type));
  }

  // A built-in model over three sparse and two dense columns, with random inputs.
  void UseModel(const std::string& type, int units = 64, int rows = 9, pb::Job job = {}) {
    job.mutable_model()->set_type(type);
    job.mutable_model()->add_hidden(units);
    for (const char* name : {"a", "b", "c"}) job.mutable_data()->add_sparse()->set_name(name);
    if (type == "din") {
      job.mutable_data()->mutable_sparse(1)->set_split("|");
      job.mutable_data()->mutable_sparse(1)->set_share("a");
    }
    for (const char* name : {"x", "y"}) job.mutable_data()->add_dense()->set_name(name);
    program_ = Must(BuildModel(ops_, job)).main();
    Random random({5});
    for (const pb::VarDesc& var : block().vars()) {
      if (!var.is_parameter() && std::ranges::count(FeedNames(block()), var.name()) == 0) continue;
      Tensor like = Must(Describe(var));
      if (like.shape[0] == kUnknown) like.shape[0] = var.is_parameter() ? 9 : rows;
      const bool is_list = var.name() == "sparse.b";
      values_[var.name()] = like.lod.empty()
                                ? RandomFloats(random, like.shape)
                                : RandomIds(random, rows, 9, is_list ? 0 : 1, is_list ? 3 : 1);
    }
  }

  // The prediction, and then every gradient, of a copy of the program.
  std::vector<std::vector<float>> Results() {
    const pb::ProgramDesc forward = program_;
    std::vector<std::vector<float>> results = {Fetch("prediction")};
    for (const auto& [name, gradient] : Must(AppendBackward(ops_, "loss", block())))
      results.push_back(Fetch(gradient));
    program_ = forward;
    return results;
  }

  void RunPassesAndExpectTheSameResults() {
    const auto plain = Results();
    RunPasses(block());
    const auto fused = Results();
    ASSERT_EQ(fused.size(), plain.size());
    for (size_t i = 0; i < plain.size(); ++i)
      EXPECT_THAT(fused[i], testing::Pointwise(testing::FloatNear(1e-5), plain[i])) << i;
  }

  OpRegistry ops_ = BuiltinOps();
  Values values_ = {{"w", {{2, 3}, {1, 2, 3, 4, 5, 6}}},
                    {"ids", {.shape = {3}, .ints = {1, 1, 0}, .is_int = true}}};
  pb::ProgramDesc program_ = ProgramWith(values_);
};

TEST_F(ProgramTest, ErrorsComeWhenAnOpIsAppendedAndLeaveTheBlockAlone) {
  const std::string before = program_.SerializeAsString();
  EXPECT_THAT(Append("matmul_v2", {{"X", {"w"}}, {"Y", {"w"}}}, {"o"}),
              IsMistake("matmul_v2: shapes [2, 3] and [2, 3]"));
  EXPECT_THAT(Append("matmul", {}, {"o"}), IsMistake("the nearest is 'matmul_v2'"));
  EXPECT_THAT(Append("relu", {{"X", {"v"}}}, {"o"}), IsMistake("no variable 'v'"));
  EXPECT_THAT(Append("relu", {}, {"o"}), IsMistake("slot X is empty"));
  EXPECT_THAT(Append("relu", {{"Z", {"w"}}}, {"o"}), IsMistake("no slot 'Z'"));
  EXPECT_THAT(Append("relu", {{"X", {"w", "w"}}}, {"o"}), IsMistake("takes one variable"));
  EXPECT_THAT(Append("relu", {{"X", {"ids"}}}, {"o"}), IsMistake("must be fp32, not int64"));
  EXPECT_THAT(Append("relu", {{"X", {"w"}}}, {"o"}, {{"alpha", 1}}),
              IsMistake("no attribute 'alpha'"));
  EXPECT_THAT(Append("concat", {{"X", {"w"}}}, {"o"}, {{"axis", 1.0F}}),
              IsMistake("must be INT, not FLOAT"));
  EXPECT_THAT(Append("concat", {{"X", {"w"}}}, {"o"}, {{"axis", 2}}), IsMistake("has no axis 2"));
  EXPECT_THAT(Append("sequence_pool", {{"X", {"w"}}}, {"o"}), IsMistake("LoD level 0"));
  EXPECT_EQ(program_.SerializeAsString(), before);
}

TEST_F(ProgramTest, ATableReadTwiceGetsOneGradientOfSelectedRows) {
  for (const char* out : {"p", "q"}) {
    Must(Append("lookup_table_v2", {{"W", {"w"}}, {"Ids", {"ids"}}}, {out}, {{"is_sparse", true}}));
  }
  Must(Append("sum", {{"X", {"p", "q"}}}, {"s"}));
  Must(Append("reduce_sum", {{"X", {"s"}}}, {"loss"}, {{"reduce_all", true}}));
  const std::string gradient = Must(AppendBackward(ops_, "loss", block())).at("w");
  EXPECT_EQ(FindVar(block(), gradient)->type().type(), pb::VarType::SELECTED_ROWS);
  EXPECT_THAT(Fetch(gradient), ElementsAre(2, 2, 2, 4, 4, 4));
}

TEST_F(ProgramTest, UnusedAndStoppedOutputsGiveNoGradient) {
  Must(Append("split", {{"X", {"w"}}}, {"p", "q", "unused"},
              {{"axis", 1}, {"sections", std::vector{1, 1, 1}}}));
  Must(Append("sum", {{"X", {"p", "q"}}}, {"s"}));
  Must(Append("mean", {{"X", {"s"}}}, {"loss"}));
  EXPECT_THAT(AppendBackward(ops_, "loss", block(), {"w"}), IsMistake("depends on a parameter"));
  EXPECT_THAT(Fetch(Must(AppendBackward(ops_, "loss", block(), {"q"})).at("w")),
              ElementsAre(0.5, 0, 0, 0.5, 0, 0));
}

TEST_F(ProgramTest, PassesFireAndKeepOutputsAndGradients) {
  // fused_fields takes the columns of the last ones in several blocks, and 800 rows in two groups.
  const std::tuple<std::string, int, int> models[] = {
      {"lr", 64, 9},        {"fm", 64, 9},        {"deepfm", 64, 9},   {"deepfm", 150, 1},
      {"deepfm", 150, 300}, {"deepfm", 128, 800}, {"deepfm", 128, 300}};
  for (const auto& [type, units, rows] : models) {
    UseModel(type, units, rows);
    SCOPED_TRACE(Cat(type, " ", units, " ", rows));
    const char* fused = type == "deepfm" ? "fused_fields" : "fused_embedding_pool";
    EXPECT_EQ(CountOps(fused) + CountOps("fused_dense"), 0);
    EXPECT_EQ(CountOps("lookup_table_v2"), 3);
    RunPassesAndExpectTheSameResults();
    EXPECT_EQ(CountOps(fused), 1);
    EXPECT_EQ(CountOps("lookup_table_v2"), 0);
    EXPECT_EQ(CountOps("fused_dense"), type == "deepfm" ? 2 : 0);
  }
}

TEST_F(ProgramTest, FieldsAreFusedWithAProductThatHasNoBias) {
  pb::Job job;
  job.mutable_model()->set_batch_norm(true);
  UseModel("deepfm", 20, 40, job);
  for (auto& [name, value] : values_) {
    if (name.ends_with(".variance")) std::ranges::fill(value.floats, 1);
  }
  RunPassesAndExpectTheSameResults();
  EXPECT_EQ(CountOps("fused_fields"), 1);
}

TEST_F(ProgramTest, EveryProductOfPooledVectorsIsFused) {
  pb::Job job;
  job.mutable_model()->set_embedding_dim(5);
  job.mutable_model()->set_cross_layers(2);
  job.mutable_model()->set_experts(3);
  job.mutable_model()->add_attention(7);
  // Cross layers also need the vectors themselves. With 800 rows, the list's items fill a group.
  const std::tuple<std::string, int, int> models[] = {
      {"dnn", 1, 0}, {"dcn_v2", 2, 1}, {"mmoe", 4, 0}, {"din", 1, 0}};
  for (const auto& [type, products, pools] : models) {
    for (const int rows : {1, 9, 800}) {
      SCOPED_TRACE(Cat(type, " ", rows));
      UseModel(type, 70, rows, job);
      RunPassesAndExpectTheSameResults();
      ASSERT_EQ(CountOps("fused_projections"), 1);
      const auto fused = std::ranges::find(block().ops(), "fused_projections", &pb::OpDesc::type);
      EXPECT_EQ(Arguments(*fused, "Projection").size(), products);
      EXPECT_EQ(CountOps("fused_embedding_pool"), pools);
      EXPECT_EQ(CountOps("fused_comparison"), type == "din" ? 1 : 0);
      EXPECT_EQ(CountOps("fused_multiply_add"), type == "dcn_v2" ? 2 : 0);
    }
  }
}

TEST_F(ProgramTest, VectorsThatAreFetchedStayBesideTheirFusedProducts) {
  UseModel("dnn");
  AppendFetch("vectors", block());
  const std::vector<float> vectors = Fetch("vectors");
  RunPassesAndExpectTheSameResults();
  EXPECT_EQ(CountOps("fused_projections"), 1);
  EXPECT_EQ(Fetch("vectors"), vectors);
}

TEST_F(ProgramTest, AValueThatIsFetchedIsNotFusedAway) {
  UseModel("deepfm");
  for (const char* name : {"pooled.sparse.b", "hidden0.biased"}) AppendFetch(name, block());
  const std::vector<float> pooled = Fetch("pooled.sparse.b");
  RunPasses(block());
  EXPECT_EQ(CountOps("fused_embedding_pool"), 0);
  EXPECT_EQ(CountOps("relu"), 1);
  EXPECT_EQ(Fetch("pooled.sparse.b"), pooled);
}

TEST_F(ProgramTest, PlacementPutsOnlyDistributedTablesOnPservers) {
  UseModel("fm");
  const Placement placement = Must(PlanPlacement(program_));
  ASSERT_EQ(placement.tables.size(), 1);
  EXPECT_EQ(placement.tables[0].width, 17);
  EXPECT_THAT(placement.tables[0].key_feeds, ElementsAre("sparse.a", "sparse.b", "sparse.c"));
  EXPECT_THAT(placement.dense, ElementsAre(testing::Field(&DensePlacement::name, "bias"),
                                           testing::Field(&DensePlacement::name, "linear.weight")));
  Must(Append("mean", {{"X", {"embedding"}}}, {"penalty"}));
  EXPECT_THAT(PlanPlacement(program_), IsMistake("only distributed lookups may"));
}

// The expected bytes were worked out from Paddle's field numbers.
TEST(Wire, HasPaddlesFieldNumbers) {
  using namespace std::string_literals;
  EXPECT_EQ(MakeOp("t", {{"X", {"a"}}}, {{"Y", {"b"}}}, {{"k", std::vector<int64_t>{1, 2}}})
                .SerializeAsString(),
            "\x0A\x06\x0A\x01X\x12\x01"
            "a"
            "\x12\x06\x0A\x01Y\x12\x01"
            "b"
            "\x1A\x01t"
            "\x22\x09\x0A\x01k\x10\x0B\x78\x01\x78\x02"s);
  EXPECT_EQ(MakeVar("v", {.shape = {13, 1}}).SerializeAsString(),
            "\x0A\x01v\x12\x0E\x08\x07\x1A\x0A\x0A\x06\x08\x05\x10\x0D\x10\x01\x10\x00"s);
}

TEST(Wire, PaddlesOwnProgramsComeBackWhole) {
  const char* data = std::getenv("OARLOCK_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "OARLOCK_TEST_DATA is not set";
  for (const char* name :
       {"1x_serving_uci_housing/__model__", "1x_ctr_feed_training_programs/update/main_program",
        "2x_ctr_dnn_program_only/rec_inference.pdmodel", "2x_custom_op/custom_gap.pdmodel"}) {
    const std::string bytes = Must(LocalStorage().ReadAll(Cat(data, "/paddle/", name)));
    pb::ProgramDesc program;
    ASSERT_TRUE(program.ParseFromString(bytes)) << name;
    EXPECT_GT(program.blocks(0).ops_size(), 3) << name;
    EXPECT_EQ(program.ByteSizeLong(), bytes.size()) << name;
  }
}

}  // namespace
}  // namespace oarlock
