#include "kernels/ops/normalize.h"

namespace oarlock {
namespace {

constexpr std::string_view kUpscale = "upscale_in_train";
constexpr std::string_view kDownscale = "downgrade_in_infer";

Status InferSoftmax(const OpContext& op) {
  OARLOCK_TRY(RequireAxis(op.In(0), op.Attr<int32_t>(SoftmaxOp::kAxis)));
  return LikeFirstInput(op);
}

Status InferBatchNorm(const OpContext& op) {
  using Op = BatchNormOp;
  const Tensor& x = op.In(Op::kX);
  OARLOCK_TRY(RequireAxis(x, 1));
  OARLOCK_TRY(RequireChannelsFirst(op.Attr<std::string>(Op::kDataLayout)));
  const float momentum = op.Attr<float>(Op::kMomentum);
  if (!(op.Attr<float>(Op::kEpsilon) > 0 && momentum >= 0 && momentum <= 1)) {
    return Mistake("`epsilon` must be above 0, and `momentum` from 0 to 1");
  }
  for (const int slot : {Op::kScale, Op::kBias, Op::kMean, Op::kVariance}) {
    if (!Agree(op.In(slot).shape, {x.shape[1]})) {
      return Mismatch(x, op.In(slot), op.def->inputs[slot].name + " needs one number a channel");
    }
  }
  for (const int slot : {Op::kMeanOut, Op::kVarianceOut, Op::kSavedMean, Op::kSavedVariance}) {
    op.Out(slot).SetFloats(op.In(Op::kMean).shape);
  }
  return LikeFirstInput(op);
}

Status InferDropout(const OpContext& op) {
  const Tensor& x = op.In(DropoutOp::kX);
  OARLOCK_TRY(RequireAxis(x, 0));
  const float probability = op.Attr<float>(DropoutOp::kProbability);
  if (!(probability >= 0 && probability <= 1)) {
    return Mistake("`dropout_prob` must be from 0 to 1, not ", probability);
  }
  const auto& how = op.Attr<std::string>(DropoutOp::kImplementation);
  if (how != kUpscale && how != kDownscale) {
    return Mistake("dropout_implementation must be ", kUpscale, " or ", kDownscale);
  }
  if (const int32_t run = op.Attr<int32_t>(DropoutOp::kRun); run < 1)
    return Mistake("`run` must be 1 or more, not ", run);
  for (const Tensor* seeds : op.Ins(DropoutOp::kRowSeeds)) {
    if (!Agree(seeds->shape, {x.shape[0]})) return Mismatch(x, *seeds, "one seed a row");
  }
  op.Out(DropoutOp::kMask).ShapeLike(x);
  return LikeFirstInput(op);
}

}  // namespace

DropoutMask DropoutMask::Of(const OpContext& op) {
  const auto seeds = op.Ins(DropoutOp::kRowSeeds);
  const float probability = op.Attr<float>(DropoutOp::kProbability);
  const bool upscales = op.Attr<std::string>(DropoutOp::kImplementation) == kUpscale;
  DropoutMask mask{.row_seeds = seeds.empty() ? nullptr : seeds[0]->ints(),
                   .seed = static_cast<uint32_t>(op.Attr<int32_t>(DropoutOp::kSeed)),
                   .width = Product(op.In(DropoutOp::kX).shape, 1),
                   .run = op.Attr<int32_t>(DropoutOp::kRun),
                   .dropped = probability,
                   .kept_factor = upscales ? 1 / (1 - probability) : 1};
  if (op.Attr<bool>(DropoutOp::kIsTest)) {
    mask.dropped = 0;
    mask.kept_factor = upscales ? 1 : 1 - probability;
  }
  return mask;
}

void AddNormalizeOps(OpRegistry& registry) {
  registry.Add({.type = "softmax",
                .doc = "exp(X), divided by its sum along `axis`.",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .attrs = {{"axis", -1}},
                .infer = InferSoftmax,
                .gradient = {.of = {"X"}, .reads = {"Out"}},
                .couples_rows = [](const OpContext& op) {
                  return AxisOf(op.In(0), op.Attr<int32_t>(SoftmaxOp::kAxis)) == 0;
                }});
  registry.Add(
      {.type = "batch_norm",
       .doc =
           "Standardizes each channel (axis 1) of X, then applies Scale and Bias. It uses X's "
           "statistics or, with is_test or use_global_stats, Mean and Variance. SavedMean is the "
           "mean used, and SavedVariance 1 / sqrt(variance + epsilon). MeanOut and VarianceOut "
           "move towards X's mean and unbiased variance, if it has two values a channel.",
       .inputs = {{"X"}, {"Scale"}, {"Bias"}, {"Mean"}, {"Variance"}},
       .outputs = {{"Y"},
                   Intermediate("MeanOut"),
                   Intermediate("VarianceOut"),
                   Intermediate("SavedMean"),
                   Intermediate("SavedVariance")},
       .attrs = {{"momentum", 0.9F},
                 {"epsilon", 1e-5F},
                 {"is_test", false},
                 {"use_global_stats", false},
                 {"data_layout", std::string("NCHW")}},
       .infer = InferBatchNorm,
       .gradient = {.of = {"X", "Scale", "Bias"},
                    .reads = {"X", "Scale", "Bias", "Mean", "Variance", "SavedMean",
                              "SavedVariance"}},
       .statistics = {.running = {{BatchNormOp::kMean, BatchNormOp::kMeanOut},
                                  {BatchNormOp::kVariance, BatchNormOp::kVarianceOut}},
                      .momentum = BatchNormOp::kMomentum,
                      .frozen_by = {BatchNormOp::kIsTest, BatchNormOp::kUseGlobalStats}}});
  registry.Add(
      {.type = "dropout",
       .doc = "X times Mask, which is 0 with probability `dropout_prob`. A row's mask depends on "
              "`seed` and on its entry in RowSeeds, or else its position. Each `run` neighbouring "
              "numbers of a row are dropped together.",
       .inputs = {{"X"}, {.name = "RowSeeds", .type = DataType::kInt64, .optional = true}},
       .outputs = {{"Out"}, Intermediate("Mask")},
       .attrs = {{"dropout_prob", 0.5F},
                 {"is_test", false},
                 {"dropout_implementation", std::string(kDownscale)},
                 {"seed", 0},
                 {"run", 1}},
       .infer = InferDropout,
       .gradient = {.of = {"X"}, .reads = {"Mask"}}});
}

}  // namespace oarlock
