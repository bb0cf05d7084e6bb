#include "engine/restore/dense_state.h"

#include <algorithm>
#include <cstring>

#include "checkpoint/part.h"
#include "framework/runner.h"

namespace oarlock {
namespace {

using Matrix = DenseState::Matrix;

size_t WeightBytes(const Matrix& matrix) { return matrix.rows * matrix.width * sizeof(float); }
size_t StateBytes(const Matrix& matrix) { return matrix.rows * matrix.state_width * sizeof(float); }

// Always on the CPU, so that first weights do not depend on the device.
Status RunStartup(const OpRegistry& registry, const pb::ProgramDesc& startup,
                  const Optimizer& optimizer, DenseState& dense) {
  CpuDevice device;
  Names names;
  for (const Matrix& matrix : dense.matrices) names.push_back(matrix.name);
  OARLOCK_ASSIGN(const auto runner, Runner::Create(registry, startup, {}, names, 0, &device));
  OARLOCK_ASSIGN(const std::vector<HostTensor> values, runner->Run({}));
  for (size_t i = 0; i < names.size(); ++i) {
    const Matrix& matrix = dense.matrices[i];
    if (values[i].type != DataType::kFloat32 || values[i].bytes.size() != WeightBytes(matrix)) {
      return Mistake("it does not fill parameter ", Quote(matrix.name));
    }
    std::memcpy(&dense.weights[matrix.weights_offset], values[i].bytes.data(), WeightBytes(matrix));
    for (int64_t row = 0; row < matrix.rows && !matrix.momentum; ++row) {
      optimizer.InitState(matrix.width,
                          dense.state.data() + matrix.state_offset + row * matrix.state_width);
    }
  }
  return OkStatus();
}

Status ReadMatrix(Storage& storage, const std::string& checkpoint_dir, const pb::Manifest& manifest,
                  const Matrix& matrix, DenseState& dense) {
  for (const pb::Part& part : manifest.parts()) {
    const auto section = std::ranges::find(part.dense(), matrix.name, &pb::Section::variable);
    if (section == part.dense().end() || section->records() != 1 ||
        std::cmp_not_equal(section->record_bytes(), WeightBytes(matrix) + StateBytes(matrix))) {
      continue;
    }
    OARLOCK_ASSIGN(PartReader reader, PartReader::Open(storage, checkpoint_dir, part));
    return reader.Read(*section, [&](std::string_view record) {
      const auto* values = reinterpret_cast<const float*>(record.data());
      const int64_t weights = matrix.rows * matrix.width;
      std::copy_n(values, weights, dense.weights.data() + matrix.weights_offset);
      std::copy_n(values + weights, matrix.rows * matrix.state_width,
                  dense.state.data() + matrix.state_offset);
      return OkStatus();
    });
  }
  return Error(StatusCode::kDataLoss, "the checkpoint has no values that fit parameter ",
               Quote(matrix.name));
}

}  // namespace

StatusOr<DenseState> DenseState::Load(const OpRegistry& registry, const ModelPlan& plan,
                                      Storage& storage, const std::string& checkpoint_dir,
                                      const pb::Manifest& manifest) {
  OARLOCK_ASSIGN(const Optimizer optimizer, Optimizer::Create(manifest.job().optimizer().dense()));
  DenseState dense;
  size_t state_floats = 0;
  for (const DensePlacement& parameter : plan.placement.dense) {
    const int64_t width = parameter.shape.empty() ? 1 : parameter.shape.back();
    const int64_t rows = Product(parameter.shape) / width;
    const int64_t state_width = parameter.momentum ? 0 : optimizer.StateFloats(width);
    dense.matrices.push_back({parameter.name, rows, width, state_width,
                              plan.dense_offsets[dense.matrices.size()], state_floats,
                              parameter.momentum});
    state_floats += rows * state_width;
  }
  dense.weights.resize(plan.dense_floats());
  dense.state.resize(state_floats);
  if (manifest.parts().empty()) {
    OARLOCK_TRY(Annotate(RunStartup(registry, manifest.model().startup(), optimizer, dense),
                         "the startup program"));
    return dense;
  }
  for (const Matrix& matrix : dense.matrices) {
    OARLOCK_TRY(ReadMatrix(storage, checkpoint_dir, manifest, matrix, dense));
  }
  return dense;
}

void DenseState::Apply(const Update& update, const Matrix& matrix, Range rows,
                       const float* gradient) {
  const size_t first = rows.begin * matrix.width;
  matrix.Own(update).ApplyToMatrix(
      static_cast<int64_t>(rows.size()), matrix.width, gradient + first,
      &weights[matrix.weights_offset + first],
      state.data() + matrix.state_offset + rows.begin * matrix.state_width);
}

void DenseState::Write(Range parameters, PartWriter& writer) const {
  std::vector<float> record;
  for (const Matrix& matrix : std::span(matrices).subspan(parameters.begin, parameters.size())) {
    const float* own_weights = weights.data() + matrix.weights_offset;
    const float* own_state = state.data() + matrix.state_offset;
    record.assign(own_weights, own_weights + matrix.rows * matrix.width);
    record.insert(record.end(), own_state, own_state + matrix.rows * matrix.state_width);
    writer.AddDense(matrix.name, record);
  }
}

}  // namespace oarlock
