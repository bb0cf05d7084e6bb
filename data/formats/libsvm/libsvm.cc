#include "data/formats/libsvm/libsvm.h"

#include "data/formats/libsvm/indexed_pairs.h"

namespace oarlock {
namespace {

constexpr const char* kFeatures = "features";
constexpr const char* kQuery = "qid";

class LibsvmParser final : public PairParser {
 public:
  std::string Parse(std::string_view record, Visit visit) override {
    const auto visit_pair = [&](std::string_view pair, std::string_view index) {
      index == kQuery ? visit(index, pair.substr(index.size() + 1)) : visit(kFeatures, pair);
    };
    return ParseIndexedPairs(record, 2, "INDEX:NUMBER", visit, visit_pair);
  }
};

class Libsvm final : public PairFormat {
 public:
  Libsvm()
      : PairFormat({.name = "libsvm",
                    .label = kIndexedLabel,
                    .features_column = kFeatures,
                    .query_column = kQuery,
                    .is_weighted = true}) {}

  bool Recognizes(std::span<const std::string_view> lines) const override {
    return MostArePairs(lines, [](const PairLine& line) { return line.parts == 2; });
  }

  std::unique_ptr<PairParser> NewPairParser() const override {
    return std::make_unique<LibsvmParser>();
  }
};

}  // namespace

const DataFormat& LibsvmFormat() {
  static const auto* const format = new Libsvm;
  return *format;
}

}  // namespace oarlock
