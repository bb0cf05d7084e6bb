// Predictors, and runs on tensors.
#include <dlfcn.h>

#include <filesystem>

#include "capi/handles.h"

using oarlock::Mistake;
using oarlock::OkStatus;
using oarlock::Predictor;
using oarlock::Status;
using oarlock::TensorInfo;
using oarlock::capi::Guard;
using oarlock::capi::Of;
using oarlock::capi::Origin;

namespace {

std::string FindOwnFolder() noexcept {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&FindOwnFolder), &library) == 0) return {};
  std::error_code error;
  return std::filesystem::canonical(library.dli_fname, error).parent_path();
}

// Found as the library loads, since its path may be relative to the working folder.
const std::string own_folder = FindOwnFolder();

const OarlockInfo* Handle(const TensorInfo& info) {
  return reinterpret_cast<const OarlockInfo*>(&info);
}

}  // namespace

OarlockError* oarlock_predictor_open(const OarlockOptions* options, OarlockPredictor** predictor) {
  if (predictor != nullptr) *predictor = nullptr;
  const auto open = [&]() -> Status {
    oarlock::PredictorOptions settings = options->predictor;
    settings.library_folder = own_folder;
    OARLOCK_ASSIGN(std::unique_ptr<Predictor> opened, Predictor::Open(options->source, settings));
    *predictor = reinterpret_cast<OarlockPredictor*>(opened.release());
    return OkStatus();
  };
  return Guard({{"options", options}, {"predictor", static_cast<void*>(predictor)}}, open);
}

void oarlock_predictor_free(OarlockPredictor* predictor) {
  delete reinterpret_cast<Predictor*>(predictor);
}

const char* oarlock_model_id(const OarlockPredictor* predictor) {
  if (predictor == nullptr) return nullptr;
  return Origin(predictor) ? Origin(predictor)->id().c_str() : "";
}

int64_t oarlock_model_step(const OarlockPredictor* predictor) {
  if (predictor == nullptr) return 0;
  return Origin(predictor) ? Origin(predictor)->step() : -1;
}

size_t oarlock_input_count(const OarlockPredictor* predictor) {
  return predictor ? Of(predictor).inputs().size() : 0;
}

const OarlockInfo* oarlock_input(const OarlockPredictor* predictor, size_t index) {
  return index < oarlock_input_count(predictor) ? Handle(Of(predictor).inputs()[index]) : nullptr;
}

size_t oarlock_output_count(const OarlockPredictor* predictor) {
  return predictor ? Of(predictor).outputs().size() : 0;
}

const OarlockInfo* oarlock_output(const OarlockPredictor* predictor, size_t index) {
  return index < oarlock_output_count(predictor) ? Handle(Of(predictor).outputs()[index]) : nullptr;
}

const char* oarlock_info_name(const OarlockInfo* info) {
  return info ? Of(info).name.c_str() : nullptr;
}

int32_t oarlock_info_type(const OarlockInfo* info) {
  return info ? oarlock::capi::TypeCode(Of(info).type) : 0;
}

size_t oarlock_info_rank(const OarlockInfo* info) { return info ? Of(info).shape.size() : 0; }

const int64_t* oarlock_info_shape(const OarlockInfo* info) {
  return info ? Of(info).shape.data() : nullptr;
}

size_t oarlock_info_lod_levels(const OarlockInfo* info) { return info ? Of(info).lod_level : 0; }

OarlockError* oarlock_run(const OarlockPredictor* predictor, const OarlockTensors* inputs,
                          OarlockTensors* outputs) {
  const auto run = [&]() -> Status {
    OARLOCK_ASSIGN(std::vector<oarlock::HostTensor> results, Of(predictor).Run(inputs->named));
    oarlock::NamedTensors named;
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name = Of(predictor).outputs()[i].name;
      if (results[i].kind != oarlock::VarKind::kLodTensor) {
        return Mistake("the C API gives only tensors, but output ", oarlock::Quote(name), " is ",
                       NameOf(results[i].kind));
      }
      named.emplace(name, std::move(results[i]));
    }
    outputs->named = std::move(named);
    return OkStatus();
  };
  return Guard({{"predictor", predictor}, {"inputs", inputs}, {"outputs", outputs}}, run);
}
