#include "tests/support/small_model.h"

#include <google/protobuf/text_format.h>

#include "engine/step/input_planner.h"
#include "models/zoo.h"
#include "proto/tablets.pb.h"
#include "tests/support/check.h"
#include "tests/support/program_run.h"

namespace oarlock {

SmallModel::SmallModel(const std::string& settings, const std::string& list_settings) {
  const std::string text = Cat(R"(
      data { dense {name: "m"} dense {name: "n"}
             sparse {name: "a"} sparse {name: "b"} sparse {name: "c" split: "|" )",
                               list_settings, R"(} }
      optimizer { dense {type: "adam" lr: 0.003 epsilon: 1e-4} }
      model { embedding_dim: 4 )",
                               settings, "}");
  OARLOCK_CHECK(google::protobuf::TextFormat::ParseFromString(text, manifest_.mutable_job()));
  *manifest_.mutable_model() = Must(BuildModel(ops_, job()));
  plan_ = Must(PlanModel(ops_, manifest_.model(), job().data()));
  Random random({1});
  table = RandomFloats(random, {kFeatures * kKeys, static_cast<int64_t>(width())}).floats;
  for (float& weight : table) weight /= 10;
}

void SmallModel::Replace(const pb::ProgramDesc& main) {
  *manifest_.mutable_model()->mutable_main() = main;
  plan_ = Must(PlanModel(ops_, manifest_.model(), job().data()));
}

DenseState SmallModel::FirstDense() const {
  LocalStorage storage;
  return Must(DenseState::Load(ops_, plan_, storage, "", manifest_));
}

StepInput SmallModel::Input(uint64_t seed, int rows, int lanes, int pservers) const {
  Random random({seed});
  InputPlanner planner(&plan_, Must(TabletMap::Create(DealTablets(pservers))));
  Batch& batch = planner.part(0);
  batch.dense = RandomFloats(random, {rows, 2}).floats;
  for (int feature = 0; feature < kFeatures; ++feature) {
    const bool is_list = feature == 2;
    const Value ids = RandomIds(random, rows, kKeys, 1, is_list ? 3 : 1);
    SparseValues& values = batch.sparse.emplace_back();
    for (const int64_t id : ids.ints) values.keys.push_back(feature * kKeys + id);
    if (is_list) values.offsets = ids.offsets;
  }
  for (const uint64_t key : batch.sparse[0].keys) {
    batch.labels.push_back(key % 3 == 0 ? 1 : 0);
    batch.row_seeds.push_back(random.Next());
    batch.origins.push_back({.line = std::ssize(batch.labels)});
  }
  for (int lane = 0; lane < lanes; ++lane)
    batch.lane_ends.push_back(Range::Part(rows, lanes, lane).end);
  planner.Number(0);
  ThreadPool this_thread(1);
  StepInput input;
  planner.Join(this_thread, input);
  return input;
}

float& SmallModel::Weight(const StepInput& input, size_t i) {
  return table[input.tables[0].keys[i / width()] * width() + i % width()];
}

Status SmallModel::Pull(const StepInput& input, Replica& replica) {
  OARLOCK_TRY(replica.runners->Prepare(input));
  const std::span<float> rows = replica.runners->rows(0);
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = Weight(input, i);
  return OkStatus();
}

}  // namespace oarlock
