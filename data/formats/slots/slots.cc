#include "data/formats/slots/slots.h"

#include "data/formats/pair_format.h"

namespace oarlock {
namespace {

class SlotsParser final : public PairParser {
 public:
  std::string Parse(std::string_view record, Visit visit) override {
    for (std::string_view word = TakeWord(record); !word.empty(); word = TakeWord(record)) {
      const size_t colon = word.find(':');
      if (colon == std::string_view::npos || colon == 0)
        return Cat("the pair ", Quote(word), " is not NAME:VALUE");
      visit(word.substr(0, colon), word.substr(colon + 1));
    }
    return {};
  }
};

class Slots final : public PairFormat {
 public:
  Slots() : PairFormat({.name = "slots"}) {}

  bool Recognizes(std::span<const std::string_view> lines) const override {
    return MostArePairs(lines, [](const PairLine& line) {
      return !line.has_label && line.pairs >= 2 && line.parts == 0;
    });
  }

  // Other formats of pairs can look like this one, but a table cannot.
  bool StandsInFor(const FormatTraits& of_job, FileStart& /*file*/, const pb::DataConfig& /*data*/,
                   Labels /*labels*/) const override {
    return of_job.has_schema;
  }

  std::unique_ptr<PairParser> NewPairParser() const override {
    return std::make_unique<SlotsParser>();
  }
};

}  // namespace

const DataFormat& SlotsFormat() {
  static const auto* const format = new Slots;
  return *format;
}

}  // namespace oarlock
