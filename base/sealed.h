// The envelope of every small stored message: 8 bytes of magic, a 32-bit format version, the
// payload, and the XXH3-64 of all that. Integers are little-endian.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"

namespace oarlock {

struct Format {
  std::string_view magic;  // 8 bytes.
  uint32_t version;

  static constexpr size_t kHeaderBytes = 12;
  std::string Header() const;
  // kDataLoss for other bytes, and kUnimplemented for a later version of this format.
  Status CheckHeader(std::string_view bytes) const;

  std::string Seal(std::string_view payload) const;
  // The payload, which points into `bytes`.
  StatusOr<std::string_view> Unseal(std::string_view bytes) const;
};

}  // namespace oarlock
