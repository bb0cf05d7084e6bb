#include "data/formats/pair_parser.h"

#include <algorithm>

#include "data/formats/number_text.h"
#include "proto/example.pb.h"

namespace oarlock {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool IsSpace(char c) { return c == ' ' || c == '\t' || c == '\r'; }

// Empty at the end.
std::string_view TakeWord(std::string_view& text) {
  const auto* const begin = std::find_if_not(text.begin(), text.end(), IsSpace);
  const auto* const end = std::find_if(begin, text.end(), IsSpace);
  text = {end, text.end()};
  return {begin, end};
}

// Whether `word` is `parts` pieces, none empty, with colons between them.
bool HasParts(std::string_view word, int parts) {
  return std::ranges::count(word, ':') == parts - 1 && word.front() != ':' && word.back() != ':' &&
         word.find("::") == kNone;
}

// libsvm, or with fields libffm. A file that is only scored may have no labels.
class IndexedPairs final : public PairParser {
 public:
  explicit IndexedPairs(bool has_fields) : has_fields_(has_fields) {}

  std::string Parse(std::string_view record, Visit visit) override {
    record = record.substr(0, record.find('#'));
    std::string_view word = TakeWord(record);
    if (word.find(':') == kNone) {
      visit(kPairsLabel, word);
      word = TakeWord(record);
    }
    for (; !word.empty(); word = TakeWord(record)) {
      if (!HasParts(word, has_fields_ ? 3 : 2)) {
        return Cat("the pair ", Quote(word), " is not ", has_fields_ ? "FIELD:" : "",
                   "INDEX:NUMBER");
      }
      const std::string_view name = word.substr(0, word.find(':'));
      if (has_fields_ || name == kLibsvmQuery) {
        visit(name, word.substr(name.size() + 1));
      } else {
        visit(kLibsvmFeatures, word);
      }
    }
    return {};
  }

 private:
  bool has_fields_;
};

class Slots final : public PairParser {
 public:
  std::string Parse(std::string_view record, Visit visit) override {
    for (std::string_view word = TakeWord(record); !word.empty(); word = TakeWord(record)) {
      const size_t colon = word.find(':');
      if (colon == kNone || colon == 0) return Cat("the pair ", Quote(word), " is not NAME:VALUE");
      visit(word.substr(0, colon), word.substr(colon + 1));
    }
    return {};
  }
};

class Examples final : public PairParser {
 public:
  std::string Parse(std::string_view record, Visit visit) override {
    features_->Clear();
    // Unlike parsing, merging keeps the features' messages.
    if (!example_.MergeFromString(bytes_.assign(record))) return "the record is no tf.Example";
    example_.GetReflection()->MutableUnknownFields(&example_)->Clear();
    NumberBuffer buffer;
    for (const pb::TfExample::Feature& feature : features_->feature()) {
      const pb::TfExample::Values& values = feature.values();
      for (const std::string& text : values.texts().value()) visit(feature.name(), text);
      for (const float number : values.floats().value())
        visit(feature.name(), NumberText(number, buffer));
      for (const int64_t number : values.integers().value())
        visit(feature.name(), NumberText(number, buffer));
    }
    return {};
  }

 private:
  pb::TfExample example_;
  pb::TfExample::Features* features_ = example_.mutable_features();
  std::string bytes_;
};

}  // namespace

std::unique_ptr<PairParser> PairParser::Create(Syntax syntax) {
  if (syntax == Syntax::kTfRecord) return std::make_unique<Examples>();
  if (syntax == Syntax::kSlots) return std::make_unique<Slots>();
  OARLOCK_CHECK(syntax == Syntax::kLibsvm || syntax == Syntax::kLibffm);
  return std::make_unique<IndexedPairs>(syntax == Syntax::kLibffm);
}

}  // namespace oarlock
