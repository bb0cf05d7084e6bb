// What the C API's handles hold, and the boundary that no exception crosses.
#pragma once

#include <initializer_list>
#include <memory>

#include "capi/oarlock.h"
#include "inference/predictor.h"

struct OarlockTensors {
  oarlock::NamedTensors named;
};

struct OarlockScope {
  oarlock::Weights weights;
};

struct OarlockOptions {
  oarlock::ModelSource source;
  oarlock::PredictorOptions predictor;
};

namespace oarlock::capi {

inline const Predictor& Of(const OarlockPredictor* predictor) {
  return *reinterpret_cast<const Predictor*>(predictor);
}

inline const TensorInfo& Of(const OarlockInfo* info) {
  return *reinterpret_cast<const TensorInfo*>(info);
}

// Null for no predictor, and for a model that no job trained.
inline const pb::Export* Origin(const OarlockPredictor* predictor) {
  return predictor ? Of(predictor).origin() : nullptr;
}

// Null for no error.
OarlockError* ToError(const Status& status) noexcept;
// For the exception that is being handled.
OarlockError* CaughtError() noexcept;

// A pointer argument. That of an array may be null if `count` is 0.
struct Needed {
  const char* name;
  const void* pointer;
  size_t count = 1;
};

// Runs `body`, which returns a Status or nothing, unless one of `needed` is null.
template <typename Body>
OarlockError* Guard(std::initializer_list<Needed> needed, const Body& body) noexcept {
  try {
    for (const Needed& argument : needed) {
      if (argument.pointer == nullptr && argument.count != 0) {
        return ToError(Mistake("the argument ", Quote(argument.name), " is null"));
      }
    }
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return nullptr;
    } else {
      return ToError(body());
    }
  } catch (...) {
    return CaughtError();
  }
}

template <typename Handle>
OarlockError* New(const char* name, Handle** handle) {
  return Guard({{name, static_cast<void*>(handle)}}, [&] {
    *handle = nullptr;
    *handle = new Handle();
  });
}

// The API's types start at 1, so that 0 can stand for no tensor.
inline int32_t TypeCode(DataType type) { return static_cast<int32_t>(type) + 1; }

}  // namespace oarlock::capi
