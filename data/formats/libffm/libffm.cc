#include "data/formats/libffm/libffm.h"

#include "data/formats/columns.h"
#include "data/formats/libsvm/indexed_pairs.h"

namespace oarlock {
namespace {

class LibffmParser final : public PairParser {
 public:
  std::string Parse(std::string_view record, Visit visit) override {
    const auto visit_pair = [&](std::string_view pair, std::string_view field) {
      visit(field, pair.substr(field.size() + 1));
    };
    return ParseIndexedPairs(record, 3, "FIELD:INDEX:NUMBER", visit, visit_pair);
  }
};

class Libffm final : public PairFormat {
 public:
  Libffm()
      : PairFormat({.name = "libffm",
                    .label = kIndexedLabel,
                    .has_numbered_fields = true,
                    .is_weighted = true}) {}

  bool Recognizes(std::span<const std::string_view> lines) const override {
    return MostArePairs(lines, [](const PairLine& line) { return line.parts == 3; });
  }

  // data.columns lists the fields, so that one which only comes late is not dropped unseen.
  StatusOr<Layout> FindLayout(FileStart& file, const pb::DataConfig& data,
                              Labels labels) const override {
    if (data.columns().empty()) return PairFormat::FindLayout(file, data, labels);
    std::vector<std::string> known(data.columns().begin(), data.columns().end());
    known.emplace_back(kIndexedLabel);
    OARLOCK_ASSIGN(Layout layout, LayoutOfWanted(data, labels, std::move(known)));
    layout.names_are_all = true;
    return FindRecords(file, std::move(layout));
  }

  std::unique_ptr<PairParser> NewPairParser() const override {
    return std::make_unique<LibffmParser>();
  }
};

}  // namespace

const DataFormat& LibffmFormat() {
  static const auto* const format = new Libffm;
  return *format;
}

}  // namespace oarlock
