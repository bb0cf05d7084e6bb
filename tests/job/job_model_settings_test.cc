#include "job/job_file.h"
#include "settings/text.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::HasSubstr;

class ModelSettingsTest : public testing::Test {
 protected:
  void SetUp() override { dir_.Write("a.csv", "y,p\n"); }

  StatusOr<pb::Job> LoadText(const std::string& text) {
    return LoadJobFile(storage_, dir_.Write("job.yaml", text), {});
  }
  StatusOr<pb::Job> Load(const std::string& model) {
    return LoadText("data: {train: a.csv, label: y, sparse: [p]}\ntrain: {epochs: 1}\nmodel: {" +
                    model + "}");
  }

  TempDir dir_;
  LocalStorage storage_;
};

TEST_F(ModelSettingsTest, OnlyTheKeysInUseAreWrittenOutAndTheyReadBack) {
  const std::string plain = "dropout: 0 batch_norm: false input_dropout: 0";
  for (const auto& [model, expected] : std::vector<std::pair<std::string, std::string>>{
           {"type: lr, dropout: 0, input_dropout: 0, batch_norm: false", ""},
           {"type: deepfm", plain},
           {"program: own", ""},
           {"type: fm, input_dropout: 0.5", "input_dropout: 0.5"},
           {"type: dnn, dropout: 0.25, batch_norm: true",
            "dropout: 0.25 batch_norm: true input_dropout: 0"},
           {"type: dcn_v2", plain + " cross_layers: 2"},
           {"type: dlrm", plain + " bottom: 64"},
           {"type: dlrm, bottom: []", plain},
           {"type: din", plain + " attention: 32"},
           {"type: mmoe", plain + " experts: 4 towers: 16"}}) {
    const pb::Job job = Must(Load(model));
    EXPECT_EQ(Must(LoadText(ToYaml(job))).DebugString(), job.DebugString());
    pb::ModelConfig rest = job.model();
    rest.clear_type();
    rest.clear_embedding_dim();
    rest.clear_hidden();
    rest.clear_init_stddev();
    rest.clear_program();
    EXPECT_EQ(rest.feature_dropout(), 0);
    rest.clear_feature_dropout();
    EXPECT_EQ(rest.ShortDebugString(), expected) << model;
  }
}

TEST_F(ModelSettingsTest, AMistakeNamesItsKey) {
  for (const auto& [model, why] :
       {std::pair{"dropout: 1", "model.dropout must be at least 0 and below 1"},
        {"input_dropout: nan", "model.input_dropout must be at least 0"},
        {"type: lr, input_dropout: 0.1", "lr has no use for model.input_dropout"},
        {"type: fm, batch_norm: true", "fm has no use for model.batch_norm"},
        {"towers: [8]", "deepfm has no use for model.towers"},
        {"program: own, dropout: 0.1", "model.program stands in place of model.dropout"},
        {"type: dcn_v2, cross_layers: 0", "model.cross_layers must be from 1"},
        {"type: din, attention: [8, 0]", "each of model.attention must be from 1"},
        {"type: mmoe, experts: 0", "model.experts must be from 1"},
        {"type: mmoe, hidden: []", "model.hidden cannot be empty"}}) {
    EXPECT_THAT(std::string(Message(Load(model).status())), HasSubstr(why));
  }
}

}  // namespace
}  // namespace oarlock
