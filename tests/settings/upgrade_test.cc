#include "settings/upgrade.h"

#include <google/protobuf/unknown_field_set.h>

#include "settings/text.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

// As parsing leaves a field that the released formats had.
void AddOld(Section& section, int number, const std::string& text) {
  section.GetReflection()->MutableUnknownFields(&section)->AddLengthDelimited(number, text);
}

TEST(UpgradeSettings, TurnsEachStoredWordIntoItsValue) {
  pb::Job job;
  pb::DataConfig& data = *job.mutable_data();
  data.add_label("a");
  for (const char* label : {"a", "b"}) AddOld(data, 12, label);
  for (const char* objective : {"binary", "regression"}) AddOld(data, 19, objective);
  AddOld(data, 21, "by_partition");
  AddOld(*data.add_dense(), 3, "standardize");
  AddOld(*data.add_sparse(), 6, "first");
  AddOld(*data.mutable_sparse(0), 13, "max");
  AddOld(*job.mutable_train(), 6, "async");
  AddOld(*job.mutable_train(), 9, "tf32");
  for (const char* part : {"dense", "statistics", "tables"}) AddOld(*job.mutable_train(), 14, part);
  AddOld(*job.mutable_schedule(), 2, "cosine");
  AddOld(*job.mutable_evaluation(), 3, "group_auc");
  AddOld(*job.mutable_tables(), 1, "fp16");
  AddOld(*job.mutable_tables(), 2, "bf16");
  AddOld(*job.mutable_tables(), 4, "evict");
  Must(Upgrade(job));
  for (const char* entry : {R"(label: ["a", "b"])", R"(objective: ["binary", "regression"])",
                            R"(order: "by_partition")", R"(transform: "standardize")",
                            R"(keep: "first")", R"(pooling: "max")", R"(mode: "async")",
                            R"(precision: "tf32")", R"(reset: ["dense", "tables", "statistics"])",
                            R"(decay: "cosine")", R"(metric: "group_auc")", R"(precision: "fp16")",
                            R"(wire: "bf16")", R"(when_full: "evict")"}) {
    EXPECT_THAT(ToYaml(job), testing::HasSubstr(entry));
  }
  const size_t bytes = job.ByteSizeLong();
  job.DiscardUnknownFields();
  EXPECT_EQ(job.ByteSizeLong(), bytes);
}

TEST(UpgradeSettings, WritesOutWhatAnOmittedKeyMeant) {
  pb::DataConfig data;
  data.add_label("y");
  data.add_sparse();
  data.add_sparse()->set_weighted(true);
  Must(Upgrade(data));
  EXPECT_EQ(data.encoding(), "bytes");
  EXPECT_EQ(data.shard_rows(), 4096);
  EXPECT_THAT(data.objective(), ElementsAre(pb::OBJECTIVE_KIND_BINARY));
  EXPECT_EQ(data.sparse(0).pooling(), pb::POOLING_MEAN);
  EXPECT_EQ(data.sparse(1).pooling(), pb::POOLING_SUM);
}

TEST(UpgradeSettings, RefusesAWordThatNoReleaseWrote) {
  pb::Job job;
  AddOld(*job.mutable_train(), 6, "fast");
  EXPECT_THAT(Upgrade(job), Fails(StatusCode::kDataLoss, "mode must be sync or async"));
}

}  // namespace
}  // namespace oarlock
