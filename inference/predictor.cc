#include "inference/predictor.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>

#include "base/any_storage.h"
#include "base/mutex.h"
#include "data/formats/times.h"
#include "framework/blocks.h"
#include "framework/var_index.h"
#include "inference/named_outputs.h"
#include "inference/recipe.h"
#include "inference/session.h"
#include "kernels/registry.h"
#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Feeds = absl::InlinedVector<const HostTensor*, 4>;

TensorInfo InfoOf(const std::string& name, const Tensor& like) {
  return {name, like.type, like.shape, static_cast<int>(like.lod.size())};
}

Status Describe(const Analysis& analysis, const Names& names, std::vector<TensorInfo>& infos) {
  for (const std::string& name : names) {
    OARLOCK_ASSIGN(const Tensor like, analysis.Like(name));
    if (like.kind != VarKind::kLodTensor) {
      return Mistake("a predictor takes and gives tensors, but ", Quote(name), " is ",
                     NameOf(like.kind));
    }
    infos.push_back(InfoOf(name, like));
  }
  return OkStatus();
}

// Threads share them.
Status CheckWeightsAreOnlyRead(const pb::ProgramDesc& program) {
  const VarIndex vars(program);
  for (const pb::OpDesc& op : program.blocks(0).ops()) {
    if (op.type() == "fetch") continue;
    for (const std::string& name : UsesOf(program, op).writes) {
      const pb::VarDesc* var = vars.FindIn(0, name);
      if (var == nullptr || !var->persistable()) continue;
      return Mistake(Escape(op.type()), " writes parameter ", Quote(name),
                     ", which a served model may not");
    }
  }
  return OkStatus();
}

Status PlaceOn(const PredictorOptions& options, ServedModel& model) {
  if (options.device == CpuDevice::kKind) return model.Place(nullptr, 0);
  int ordinal = 0;
  if (options.device != Gpu::kKind &&
      !(options.device.starts_with("cuda:") &&
        absl::SimpleAtoi(options.device.substr(5), &ordinal) && ordinal >= 0)) {
    return Mistake("the device must be cpu, cuda or cuda:N, not ", Quote(options.device));
  }
  const StatusOr<const GpuModule*> module = GpuModule::Load(
      options.library_folder.empty() ? GpuModule::Folder() : options.library_folder);
  const CurrentGpuGuard guard(module.value_or(nullptr));
  const StatusOr<std::vector<GpuInfo>> gpus = module.ok() ? (*module)->ListGpus() : module.status();
  if (!gpus.ok())
    return Mistake("device ", options.device, " needs a GPU: ", Message(gpus.status()));
  if (ordinal >= std::ssize(*gpus)) {
    return Mistake("there is no device ", options.device, " among ",
                   Count(std::ssize(*gpus), "GPU"));
  }
  return model.Place(*module, ordinal);
}

Status CheckInput(const TensorInfo& info, const HostTensor& value) {
  OARLOCK_TRY(value.Check());
  if (value.kind != VarKind::kLodTensor || value.type != info.type ||
      !Agree(value.shape, info.shape)) {
    return Mistake("it must be ", NameOf(info.type), ToString(info.shape), ", not ",
                   NameOf(value.type), ToString(value.shape));
  }
  if (std::ssize(value.lod) == info.lod_level) return OkStatus();
  return Mistake("it must have LoD level ", info.lod_level, ", not ", value.lod.size());
}

Status NoSuchInput(const std::vector<TensorInfo>& infos, const NamedTensors& inputs) {
  Names known;
  for (const TensorInfo& info : infos) known.push_back(info.name);
  for (const auto& [name, value] : inputs) {
    if (std::ranges::count(known, name) > 0) continue;
    return Mistake("the model has no input ", Quote(name), "; the nearest is ",
                   Quote(Nearest(name, known)));
  }
  return OkStatus();
}

Status FindFeeds(const std::vector<TensorInfo>& infos, const NamedTensors& inputs, Feeds& feeds) {
  for (const TensorInfo& info : infos) {
    const auto input = inputs.find(info.name);
    if (input == inputs.end()) {
      OARLOCK_TRY(NoSuchInput(infos, inputs));
      return Mistake("input ", Quote(info.name), " is missing");
    }
    if (const Status status = CheckInput(info, input->second); !status.ok()) {
      return Annotate(status, "input " + Quote(info.name));
    }
    feeds.push_back(&input->second);
  }
  return inputs.size() > infos.size() ? NoSuchInput(infos, inputs) : OkStatus();
}

}  // namespace

struct Predictor::State {
  ~State() { closing.emplace(model.module); }

  // Makes the program take a batch's columns.
  Status BindRecipe(const StoredModel& stored) {
    OARLOCK_TRY(TimeZoneNamed(origin->recipe().time_zone()).status());
    Analysis& analysis = model.analysis;
    OARLOCK_TRY(CheckProgram(model.registry, analysis.program));
    Names fetches = {std::string(kPredictionFetch)};
    if (!named_outputs.empty()) {
      OARLOCK_TRY(NarrowToOutputs(model.registry, named_outputs, analysis.program,
                                  *origin->mutable_recipe()));
      fetches = FetchNames(analysis.block());
    }
    OARLOCK_TRY(PlanFeeds(origin->recipe(), analysis.program, model.plan));
    for (const TablePlacement& table : model.plan.placement.tables) {
      const auto rows = stored.tables.find(table.name);
      if (rows == stored.tables.end() || rows->second->width() != table.width) {
        return Error(StatusCode::kDataLoss, "the model has no rows that fit variable ",
                     Quote(table.name));
      }
      model.tables.push_back(rows->second);
    }
    counter.emplace(&model.plan, origin->recipe());
    // The feeds of single dense columns are gone.
    OARLOCK_ASSIGN(analysis.program, Prune(analysis.program, fetches));
    for (const auto& [name, like] : RecipeInputs(origin->recipe()))
      inputs.push_back(InfoOf(name, like));
    side_tables = stored.side_tables;
    labels = PredictedNames(origin->recipe());
    labels.resize(model.plan.outputs);
    for (size_t i = 0; i < fetches.size(); ++i) {
      OARLOCK_ASSIGN(Tensor like, analysis.Like(fetches[i]));
      if (fetches[i] == kPredictionFetch) {
        if (like.kind != VarKind::kLodTensor || like.type != DataType::kFloat32) {
          return Mistake("the prediction must be a tensor of fp32");
        }
        like.shape = {kUnknown, std::ssize(labels)};
        like.lod.clear();
      }
      outputs.push_back(InfoOf(named_outputs.empty() ? fetches[i] : named_outputs[i], like));
    }
    return OkStatus();
  }

  // Of the session's batch.
  StatusOr<std::vector<HostTensor>> Results(Session& session) const {
    std::vector<HostTensor> results;
    for (const TensorInfo& output : outputs) {
      HostTensor& result =
          results.emplace_back(HostTensor{.type = output.type, .shape = output.shape});
      result.shape[0] = static_cast<int64_t>(session.batch().rows());
      result.bytes.resize(Product(result.shape) * SizeOf(result.type));
    }
    OARLOCK_TRY(named_outputs.empty()
                    ? session.Predict(reinterpret_cast<float*>(results[0].bytes.data()))
                    : session.Fetch(results));
    return results;
  }

  Status ListFeedsAndFetches() {
    const pb::BlockDesc& block = model.analysis.block();
    if (!origin) {
      OARLOCK_TRY(Describe(model.analysis, FeedNames(block), inputs));
      return Describe(model.analysis, FetchNames(block), outputs);
    }
    for (const std::string& feed : FeedNames(block))
      model.plan.predict.feeds.push_back(model.plan.columns.feeds.at(feed));
    return OkStatus();
  }

  // Lends `use` a session that no other thread has.
  template <typename Use>
  auto WithSession(Use use) -> decltype(use(std::declval<Session&>())) {
    const CurrentGpuGuard guard(model.module);
    std::unique_ptr<Session> session;
    if (const MutexLock lock(&mutex); !idle.empty()) {
      session = std::move(idle.back());
      idle.pop_back();
    }
    if (session == nullptr) {
      OARLOCK_ASSIGN(session, Session::Create(&model));
    }
    auto result = use(*session);
    const MutexLock lock(&mutex);
    idle.push_back(std::move(session));
    return result;
  }

  Status RequireRecipe() const {
    if (origin) return OkStatus();
    return Mistake(
        "the model has no feature recipe, as no Oarlock job trained it; run it on tensors");
  }

  Status RequirePrediction() const {
    if (named_outputs.empty()) return RequireRecipe();
    return Mistake("the predictor was opened with outputs of its own; run it to get them");
  }

  std::optional<CurrentGpuGuard> closing;  // It goes last, after all that uses the GPU.
  ServedModel model{BuiltinOps()};
  std::optional<pb::Export> origin;
  std::shared_ptr<const SideTables> side_tables;
  std::optional<CoverageCounter> counter;  // With a recipe.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  Names named_outputs;
  Names labels;
  std::vector<PassReport> reports;

  Mutex mutex;
  std::vector<std::unique_ptr<Session>> idle ABSL_GUARDED_BY(mutex);
};

Predictor::Predictor(std::unique_ptr<State> state) : state_(std::move(state)) {}
Predictor::~Predictor() = default;

StatusOr<std::unique_ptr<Predictor>> Predictor::Open(const ModelSource& source,
                                                     const PredictorOptions& options) {
  Weights scope = options.scope != nullptr ? *options.scope : Weights();
  ModelSource wanted = source;
  wanted.whole_program = !options.outputs.empty();
  AnyStorage storage(options.library_folder);
  OARLOCK_ASSIGN(StoredModel stored,
                 OpenModel(storage, wanted, options.scope != nullptr ? &scope : nullptr));
  auto state = std::make_unique<State>();
  Analysis& analysis = state->model.analysis;
  analysis.program = std::move(stored.program);
  analysis.weights = std::move(stored.weights);
  state->origin = std::move(stored.origin);
  state->named_outputs = options.outputs;
  OARLOCK_TRY(options.outputs.empty() ? OkStatus() : state->RequireRecipe());
  OARLOCK_TRY(state->origin ? state->BindRecipe(stored) : OkStatus());
  OARLOCK_ASSIGN(state->reports, Analyze(options.passes, analysis));
  OARLOCK_TRY(CheckWeightsAreOnlyRead(analysis.program));
  OARLOCK_TRY(state->ListFeedsAndFetches());
  OARLOCK_TRY(PlaceOn(options, state->model));
  // What cannot be compiled fails now, not at the first request.
  OARLOCK_TRY(state->WithSession([](Session&) { return OkStatus(); }));
  if (options.scope != nullptr) *options.scope = std::move(scope);
  return std::unique_ptr<Predictor>(new Predictor(std::move(state)));
}

const std::vector<TensorInfo>& Predictor::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Predictor::outputs() const { return state_->outputs; }
const std::vector<std::string>& Predictor::labels() const { return state_->labels; }
const pb::Export* Predictor::origin() const { return state_->origin ? &*state_->origin : nullptr; }
const SideTables& Predictor::side_tables() const { return *state_->side_tables; }
const pb::ProgramDesc& Predictor::program() const { return state_->model.analysis.program; }
const std::vector<PassReport>& Predictor::passes() const { return state_->reports; }

StatusOr<std::vector<HostTensor>> Predictor::Run(const NamedTensors& inputs) const {
  Feeds feeds;
  OARLOCK_TRY(FindFeeds(state_->inputs, inputs, feeds));
  return state_->WithSession([&](Session& session) -> StatusOr<std::vector<HostTensor>> {
    if (!state_->origin) return session.Run(feeds);
    OARLOCK_TRY(ToBatch(state_->origin->recipe(), feeds, session.batch()));
    return state_->Results(session);
  });
}

StatusOr<std::vector<float>> Predictor::Predict(const RawRows& rows) const {
  OARLOCK_TRY(state_->RequirePrediction());
  return state_->WithSession([&](Session& session) -> StatusOr<std::vector<float>> {
    OARLOCK_TRY(ParseRows(state_->origin->recipe(), side_tables(), rows, session.batch()));
    std::vector<float> predictions(session.batch().rows() * labels().size());
    OARLOCK_TRY(session.Predict(predictions.data()));
    return predictions;
  });
}

StatusOr<NamedTensors> Predictor::Encode(const RawRows& rows) const {
  OARLOCK_TRY(state_->RequireRecipe());
  Batch batch;
  OARLOCK_TRY(ParseRows(state_->origin->recipe(), side_tables(), rows, batch));
  return ToInputs(state_->origin->recipe(), batch);
}

Status Predictor::Predict(Batch& batch, std::vector<float>& predictions) const {
  OARLOCK_TRY(state_->RequirePrediction());
  predictions.resize(batch.rows() * labels().size());
  return state_->WithSession([&](Session& session) {
    std::swap(batch, session.batch());
    const absl::Cleanup give_back = [&] { std::swap(batch, session.batch()); };
    return session.Predict(predictions.data());
  });
}

StatusOr<std::vector<HostTensor>> Predictor::RunBatch(Batch& batch, CoverageTally* coverage) const {
  OARLOCK_TRY(state_->RequireRecipe());
  return state_->WithSession([&](Session& session) {
    std::swap(batch, session.batch());
    const absl::Cleanup give_back = [&] { std::swap(batch, session.batch()); };
    auto results = state_->Results(session);
    if (coverage != nullptr && results.ok() && session.batch().rows() > 0)
      session.CountCoverage(*state_->counter, *coverage);
    return results;
  });
}

}  // namespace oarlock
