#include "master/summary.h"

#include <nlohmann/json.hpp>

#include "checkpoint/part.h"
#include "checkpoint/store.h"
#include "job/schedule.h"
#include "master/drift.h"
#include "master/reject_log.h"
#include "rpc/master_api.h"

namespace oarlock {

void Summary::Note(const pb::Report& report) {
  longest_step_seconds = std::max(longest_step_seconds, report.longest_step_seconds());
  longest_pause_seconds = std::max(longest_pause_seconds, report.longest_pause_seconds());
  saw_positive |= report.positives() > 0;
  saw_negative |= report.negatives() > 0;
}

std::string Summary::ToJson(const Timeline& timeline) const {
  using Json = nlohmann::ordered_json;
  const pb::Progress& progress = checkpoint.progress();
  const pb::Manifest served = Served(checkpoint);
  const pb::LatestRows& latest = checkpoint.latest_rows();
  const int64_t evaluated_step =
      checkpoint.has_latest_rows() ? latest.evaluated_step() : served.progress().step();
  int64_t rejected = RowsRejected(checkpoint.files());
  for (int i = 0; i + 1 < checkpoint.data_partitions_size(); ++i)
    rejected += checkpoint.data_partitions(i).rows_rejected();
  Json json = {
      {"version", 1},
      {"state", state},
      {"steps", progress.step()},
      {"rows_trained", progress.rows_trained()},
      {"rows_rejected", rejected},
      {"table_rows", TableRows(checkpoint)},
      {"last_loss", progress.rows_trained() > 0 ? Json(progress.loss()) : Json()},
      {"samples_per_second", samples_per_second},
      {"model_digest", checkpoint.parts().empty() ? Json() : Json(ModelDigest(served))},
      {"eval", oarlock::ToJson(checkpoint.has_latest_rows() ? latest.result() : eval)},
      {"best_step", checkpoint.job().evaluation().keep_best() ? Json(evaluated_step) : Json()},
      {"stopped_early", stopped_early || latest.stopped_early()},
      {"time", timeline.Totals()},
      {"recoveries", Json::array()},
      {"warnings", warnings},
      {"checkpoints",
       {{"count", checkpoints},
        {"longest_pause_seconds", longest_pause_seconds},
        {"longest_step_seconds", longest_step_seconds}}},
      {"staleness", Json()},
  };
  if (checkpoint.has_latest_rows()) {
    json["latest_rows"] = {{"rows", EpochRows(checkpoint)},
                           {"from_unix_seconds", checkpoint.job().data().eval_from()},
                           {"first_step", latest.first_step()}};
  }
  if (const pb::Trial& trial = checkpoint.trial(); checkpoint.has_trial()) {
    json["trial"] = {{"epochs", trial.epochs()},
                     {"table_l2", checkpoint.job().optimizer().sparse().table_l2()},
                     {"rows", trial.held_rows()}};
    for (const pb::Trial::Run& run : trial.runs()) {
      json["trial"]["losses"].push_back(
          {{"epochs", run.epochs()}, {"table_l2", run.table_l2()}, {"loss", run.loss()}});
    }
  }
  for (const pb::SparseColumn& feature : checkpoint.job().data().sparse()) {
    if (feature.found()) json["found_features"].push_back(feature.name());
  }
  if (staleness) {
    json["staleness"] = {{"mean", static_cast<double>(staleness->sum) /
                                      static_cast<double>(std::max<int64_t>(staleness->steps, 1))},
                         {"max", staleness->most},
                         {"recomputed_batches", staleness->recomputed}};
  }
  for (const pb::Recovery& recovery : checkpoint.recoveries()) {
    json["recoveries"].push_back({{"role", RoleName(recovery.role())},
                                  {"index", recovery.index()},
                                  {"step", recovery.step()},
                                  {"replayed_steps", recovery.replayed_steps()},
                                  {"stall_seconds", recovery.stall_seconds()}});
  }
  if (const pb::Parent& parent = checkpoint.parent(); checkpoint.has_parent()) {
    json["parent"] = {{"job_dir", parent.job_dir()},
                      {"step", parent.step()},
                      {"model_digest", parent.model_digest()},
                      {"lifetime_steps", parent.steps()}};
  }
  for (const pb::DataPartition& partition : checkpoint.data_partitions())
    json["partitions"].push_back(oarlock::ToJson(checkpoint.job().data(), partition));
  for (const pb::Intervention& each : checkpoint.interventions()) {
    Json& entry = json["interventions"].emplace_back(Json{{"at_step", each.at_step()}});
    if (each.has_excluded_path()) entry["excluded"] = each.excluded_path();
    if (each.has_excluded_step()) entry["excluded_step"] = each.excluded_step();
    if (each.has_rewound_to_step()) entry["rewound_to_step"] = each.rewound_to_step();
  }
  if (!error.ok()) json.update({{"error", Message(error)}, {"exit_status", ExitStatus(error)}});
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace oarlock
