// Versions and errors.
#include <new>

#include "base/version.h"
#include "capi/handles.h"

struct OarlockError {
  int32_t code;
  std::string message;
};

namespace oarlock::capi {
namespace {

// Stands for any error that there is no memory for. Its message is short enough to need none.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
OarlockError no_memory{OARLOCK_OUT_OF_MEMORY, "out of memory"};

OarlockError* NewError(int32_t code, std::string_view message) noexcept {
  try {
    return new OarlockError{code, std::string(message)};
  } catch (const std::bad_alloc&) {
    return &no_memory;
  }
}

}  // namespace

OarlockError* ToError(const Status& status) noexcept {
  if (status.ok()) return nullptr;
  int32_t code = OARLOCK_FAILED;
  if (absl::IsInvalidArgument(status)) code = OARLOCK_INVALID_ARGUMENT;
  if (absl::IsResourceExhausted(status)) code = OARLOCK_OUT_OF_MEMORY;
  return NewError(code, {status.message().data(), status.message().size()});
}

OarlockError* CaughtError() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return &no_memory;
  } catch (const std::exception& exception) {
    return NewError(OARLOCK_FAILED, exception.what());
  } catch (...) {
    return NewError(OARLOCK_FAILED, "an exception of an unknown type");
  }
}

}  // namespace oarlock::capi

int32_t oarlock_api_version() { return OARLOCK_API_VERSION; }

const char* oarlock_version() { return oarlock::kVersion; }

int32_t oarlock_error_code(const OarlockError* error) { return error ? error->code : OARLOCK_OK; }

const char* oarlock_error_message(const OarlockError* error) {
  return error ? error->message.c_str() : "";
}

void oarlock_error_free(OarlockError* error) {
  if (error != &oarlock::capi::no_memory) delete error;
}
