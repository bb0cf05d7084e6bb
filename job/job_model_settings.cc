#include "job/job_model_settings.h"

#include "job/check_range.h"
#include "models/zoo.h"

namespace oarlock {
namespace {

using Widths = google::protobuf::RepeatedField<int32_t>;

Status CheckDropout(std::string_view key, float share) {
  if (share >= 0 && share < 1) return OkStatus();
  return Mistake(key, " must be at least 0 and below 1, not ", share);
}

Status CheckWidths(std::string_view key, const Widths& widths) {
  OARLOCK_TRY(CheckRange(Cat("the length of ", key), widths.size(), 0, 64));
  for (const int width : widths) {
    OARLOCK_TRY(CheckRange(Cat("each of ", key), width, 1, 16384));
  }
  return OkStatus();
}

// An empty list passes, as a written-out job has all lists.
Status RefuseUnused(const pb::ModelConfig& model, const std::set<std::string>& used) {
  for (const auto& [key, is_set] : {std::pair{"dropout", model.has_dropout()},
                                    {"input_dropout", model.has_input_dropout()},
                                    {"batch_norm", model.has_batch_norm()},
                                    {"cross_layers", model.has_cross_layers()},
                                    {"bottom", !model.bottom().empty()},
                                    {"attention", !model.attention().empty()},
                                    {"experts", model.has_experts()},
                                    {"towers", !model.towers().empty()}}) {
    if (!is_set || used.contains(key)) continue;
    if (model.has_program()) return Mistake("model.program stands in place of model.", key);
    return Mistake("model.type ", model.type(), " has no use for model.", key,
                   "; leave it out, or choose another type");
  }
  return OkStatus();
}

}  // namespace

Status SettleNetwork(WrittenJob& written) {
  pb::ModelConfig& model = *written.job.mutable_model();
  OARLOCK_TRY(CheckDropout("model.dropout", model.dropout()));
  OARLOCK_TRY(CheckDropout("model.input_dropout", model.input_dropout()));
  if (model.dropout() == 0) model.clear_dropout();
  if (model.input_dropout() == 0) model.clear_input_dropout();
  if (!model.batch_norm()) model.clear_batch_norm();
  if (model.has_program()) return RefuseUnused(model, {});

  OARLOCK_ASSIGN(const std::set<std::string> used, NetworkKeys(model.type()));
  OARLOCK_TRY(RefuseUnused(model, used));
  for (const auto& [name, widths, usual] : {std::tuple{"bottom", model.mutable_bottom(), 64},
                                            {"attention", model.mutable_attention(), 32},
                                            {"towers", model.mutable_towers(), 16}}) {
    const std::string key = Cat("model.", name);
    if (used.contains(name) && !written.keys.contains(key)) widths->Add(usual);
    OARLOCK_TRY(CheckWidths(key, *widths));
  }
  if (used.contains("cross_layers")) {
    if (!model.has_cross_layers()) model.set_cross_layers(2);
    OARLOCK_TRY(CheckRange("model.cross_layers", model.cross_layers(), 1, 64));
  }
  if (used.contains("experts")) {
    if (!model.has_experts()) model.set_experts(4);
    OARLOCK_TRY(CheckRange("model.experts", model.experts(), 1, 64));
    if (model.hidden().empty())
      return Mistake("model.hidden cannot be empty, as it gives the layers of each expert");
  }
  return OkStatus();
}

}  // namespace oarlock
