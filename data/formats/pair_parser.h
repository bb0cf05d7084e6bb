// The formats whose rows name their own columns.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "data/formats/syntax.h"

namespace oarlock {

// The columns of libsvm. Those of libffm are the label and its fields' numbers. A value of either
// is INDEX:NUMBER.
inline constexpr std::string_view kPairsLabel = "label";
inline constexpr std::string_view kLibsvmFeatures = "features";
inline constexpr std::string_view kLibsvmQuery = "qid";

// Not thread-safe.
class PairParser {
 public:
  // Both last only for the call. A name that comes again is a list.
  using Visit = absl::FunctionRef<void(std::string_view name, std::string_view value)>;

  // For libsvm, libffm, slots or TFRecord.
  static std::unique_ptr<PairParser> Create(Syntax syntax);
  virtual ~PairParser() = default;

  // Returns why the row is bad, or nothing.
  virtual std::string Parse(std::string_view record, Visit visit) = 0;
};

}  // namespace oarlock
