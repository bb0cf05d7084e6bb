#include "tests/fuzz/exercise.h"

#include <algorithm>

#include "engine/plan/model_plan.h"
#include "framework/backward.h"
#include "framework/runner.h"
#include "inference/analysis.h"
#include "tests/fuzz/feeds.h"

namespace oarlock::fuzz {
namespace {

constexpr size_t kDeviceBytes = size_t{4} << 20;
constexpr int kMostPasses = 64;

bool ReadRecord(VarKind kind, std::string_view bytes) {
  const StatusOr<HostTensor> tensor = ReadTensorRecord(kind, bytes);
  if (!tensor.ok()) return false;
  std::string written;
  WriteTensorRecord(*tensor, written);
  std::string_view rest = written;
  const StatusOr<HostTensor> again = ReadTensorRecord(kind, rest);
  OARLOCK_CHECK(again.ok() && rest.empty());
  OARLOCK_CHECK(again->type == tensor->type && again->shape == tensor->shape &&
                again->bytes == tensor->bytes && again->lod == tensor->lod &&
                again->row_ids == tensor->row_ids && again->height == tensor->height);
  return true;
}

void WriteAndPrint(const pb::ProgramDesc& program) {
  const std::string bytes = program.SerializeAsString();
  const StatusOr<pb::ProgramDesc> again = ParseProgram(bytes);
  OARLOCK_CHECK(again.ok() && again->SerializeAsString() == bytes);
  // No name may break out of its line.
  int64_t lines = 0;
  for (const pb::BlockDesc& block : program.blocks()) {
    lines += 1 + block.vars_size() + block.ops_size();
  }
  OARLOCK_CHECK(std::ranges::count(ToText(program), '\n') == lines);
  OARLOCK_CHECK(std::ranges::count(ToGraphviz(program), '\0') == 0);
}

void CheckSound(const StatusOr<pb::ProgramDesc>& program) {
  OARLOCK_CHECK(!program.ok() || CheckStructure(*program).ok());
}

Names Targets(const pb::BlockDesc& block) {
  const Names fetches = FetchNames(block);
  return fetches.empty() && !block.ops().empty() ? OutputNames(*block.ops().rbegin()) : fetches;
}

// With a startup program that fills every parameter of a known shape.
pb::Model ModelOf(const pb::ProgramDesc& program) {
  pb::Model model;
  *model.mutable_main() = program;
  *model.mutable_startup() = NewProgram();
  pb::BlockDesc& startup = *model.mutable_startup()->mutable_blocks(0);
  for (const pb::VarDesc& var : program.blocks(0).vars()) {
    const auto& dims = var.type().lod_tensor().tensor().dims();
    if (!IsParameter(var) || std::ranges::count(dims, kUnknown) > 0) continue;
    *startup.add_vars() = var;
    *startup.add_ops() = MakeOp("fill_constant", {}, {{"Out", {var.name()}}},
                                {{"shape", std::vector<int64_t>(dims.begin(), dims.end())}});
  }
  return model;
}

bool Run(const OpRegistry& registry, const pb::ProgramDesc& program, const Parameters& values,
         const Names& fetches) {
  std::set<std::string> given;
  for (const auto& [name, value] : values) given.insert(name);
  CpuDevice device(kDeviceBytes);
  const auto runner = Runner::Create(registry, program, given, fetches, /*seed=*/1, &device);
  if (!runner.ok()) return false;
  std::vector<const HostTensor*> inputs;
  for (const std::string& name : (*runner)->inputs()) inputs.push_back(&values.at(name));
  int passes = 0;
  const auto outputs = (*runner)->Run(inputs, [&] {
    return ++passes <= kMostPasses ? OkStatus() : Error(StatusCode::kCancelled, "a long loop");
  });
  OARLOCK_CHECK(!outputs.ok() || outputs->size() == (*runner)->outputs().size());
  return outputs.ok();
}

bool RunBackward(const OpRegistry& registry, const pb::ProgramDesc& forward,
                 const Parameters& values) {
  pb::ProgramDesc program = forward;
  const auto gradients = AppendBackward(registry, "loss", program);
  if (!gradients.ok()) {
    OARLOCK_CHECK(program.SerializeAsString() == forward.SerializeAsString());
    return false;
  }
  OARLOCK_CHECK(CheckStructure(program).ok());
  Names fetches;
  for (const auto& [parameter, gradient] : *gradients) fetches.push_back(gradient.name);
  return !fetches.empty() && Run(registry, program, values, fetches);
}

// As a predictor does when it opens a model. The passes' result must run safely too.
void RunAnalyzed(const OpRegistry& registry, const pb::ProgramDesc& program, Parameters values,
                 const Names& targets) {
  Analysis analysis{registry, program};
  if (FetchNames(analysis.block()).empty()) {
    for (const std::string& name : targets) AppendFetch(name, analysis.block());
  }
  for (const pb::VarDesc& var : program.blocks(0).vars()) {
    if (!var.persistable() || !values.contains(var.name())) continue;
    analysis.weights[var.name()] = std::make_shared<HostTensor>(values.at(var.name()));
  }
  if (!Analyze({}, analysis).ok()) return;
  for (const auto& [name, weight] : analysis.weights) values[name] = *weight;
  Run(registry, analysis.program, values, FetchNames(analysis.block()));
}

}  // namespace

pb::DataConfig Columns() {
  pb::DataConfig data;
  data.add_label("clicked");
  for (const char* name : {"age", "price"}) data.add_dense()->set_name(name);
  for (const char* name : {"item", "user"}) data.add_sparse()->set_name(name);
  return data;
}

Reach Exercise(const OpRegistry& registry, const Input& input) {
  Reach reach;
  for (const VarKind kind : {VarKind::kLodTensor, VarKind::kSelectedRows}) {
    if (ReadRecord(kind, input.parameters)) reach.read_record = true;
  }
  const StatusOr<pb::ProgramDesc> program = ParseProgram(input.program);
  if (!program.ok()) return reach;
  reach.parsed = true;
  WriteAndPrint(*program);

  Parameters values = GenerateFeeds(*program, input.rows);
  if (const auto stored = ParseParameters(*program, input.parameters); stored.ok()) {
    reach.read_parameters = true;
    OARLOCK_CHECK(SerializeParameters(*program, *stored).ok());
    for (const auto& [name, value] : *stored) values[name] = value;
  }

  const Names targets = Targets(program->blocks(0));
  CheckSound(Prune(*program, targets));
  CheckSound(CloneForTest(registry, *program));
  reach.checked = CheckProgram(registry, *program).ok();
  reach.planned = reach.checked && PlanModel(registry, ModelOf(*program), Columns()).ok();
  reach.ran = Run(registry, *program, values, targets);
  reach.ran_backward = RunBackward(registry, *program, values);
  if (reach.read_parameters) RunAnalyzed(registry, *program, values, targets);
  return reach;
}

}  // namespace oarlock::fuzz
