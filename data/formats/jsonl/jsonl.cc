#include "data/formats/jsonl/jsonl.h"

#include <simdjson.h>

#include <algorithm>
#include <string>
#include <vector>

#include "data/formats/number_text.h"
#include "data/formats/pair_format.h"

namespace oarlock {
namespace {

namespace json = simdjson::ondemand;

constexpr int kMostDepth = 32;

// Names a nested value as Parquet's reader does: a field of an object is "object.field", and a list
// of objects gives a list for each field. An object also is a map under its own name.
class JsonParser final : public PairParser {
 public:
  std::string Parse(std::string_view record, Visit visit) override {
    // The parser reads a little past the end.
    padded_.assign(record).append(simdjson::SIMDJSON_PADDING, ' ');
    name_.clear();
    name_bytes_ = 0;
    try {
      json::document document = parser_.iterate(padded_.data(), record.size(), padded_.size());
      VisitObject(document.get_object(), 0, visit);
      const bool has_more = document.current_location().error() != simdjson::OUT_OF_BOUNDS;
      return has_more ? "the line goes on after its JSON object" : "";
    } catch (const simdjson::simdjson_error& error) {
      if (error.error() != simdjson::DEPTH_ERROR)
        return Cat("the line is not a JSON object: ", error.what());
      return Cat("the line nests more than ", kMostDepth,
                 " levels, or the names of its values have ", "more than ", kMostNameBytes >> 20,
                 " MiB");
    }
  }

 private:
  // A long name is repeated for every value below it.
  static constexpr size_t kMostNameBytes = 4 * kMaxRecordBytes;

  // What an object has of the four fields of a Spark vector.
  struct Vector {
    std::vector<std::string> indices;
    std::vector<std::string> values;
    bool has_type = false;
  };

  void VisitObject(json::object object, int depth, Visit visit) {
    const size_t own_size = name_.size();
    Vector vector;
    std::vector<std::string> entries;
    bool is_flat = depth > 0;
    for (json::field field : object) {
      const std::string key(field.unescaped_key().value());
      name_.append(depth > 0 ? "." : "").append(key);
      std::vector<std::string>* kept = nullptr;
      if (depth > 0 && (key == "indices" || key == "values"))
        kept = key == "values" ? &vector.values : &vector.indices;
      vector.has_type |= key == "type";
      is_flat &= VisitValue(field.value(), depth + 1, visit, kept);
      if (is_flat) entries.emplace_back(key).append(1, kMapMark).append(text_);
      name_.resize(own_size);
    }
    if (!is_flat) entries.clear();
    if (!is_flat && vector.has_type) AddEntries(vector, entries);
    for (const std::string& entry : entries) Give(entry, visit);
  }

  static void AddEntries(const Vector& vector, std::vector<std::string>& entries) {
    if (!vector.indices.empty() && vector.indices.size() != vector.values.size()) return;
    for (size_t i = 0; i < vector.values.size(); ++i) {
      entries.push_back(vector.indices.empty() ? Cat(i) : vector.indices[i]);
      entries.back().append(1, kMapMark).append(vector.values[i]);
    }
  }

  // Returns whether it is a single value, which `text_` then is. `kept` gets those of a list.
  bool VisitValue(json::value value, int depth, Visit visit, std::vector<std::string>* kept) {
    if (depth > kMostDepth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
    const std::string_view token = Trim(value.raw_json_token());
    if (token.starts_with('{')) {
      VisitObject(value.get_object(), depth, visit);
      return false;
    }
    if (token.starts_with('[')) {
      VisitList(value.get_array(), depth, visit, kept);
      return false;
    }
    text_ = token.starts_with('"') ? value.get_string().value() : TextOf(token);
    Give(text_, visit);
    return true;
  }

  // A list of pairs that end in numbers is a map, as pandas writes one. Any other lists within a
  // list are laid end to end.
  void VisitList(json::array list, int depth, Visit visit, std::vector<std::string>* kept) {
    const size_t own_size = name_.size();
    std::vector<std::string> held;
    bool are_pairs = true;
    const auto hold = [&](std::string_view name, std::string_view text) {
      name.size() == own_size ? void(held.emplace_back(text)) : visit(name, text);
    };
    for (json::value item : list) {
      const size_t before = held.size();
      const bool holds = before > 0 || Trim(item.raw_json_token()).starts_with('[');
      if (VisitValue(item, depth + 1, holds ? Visit(hold) : visit, nullptr) && kept != nullptr)
        kept->emplace_back(text_);
      are_pairs = are_pairs && held.size() == before + 2 &&
                  ParseNumber(held.back(), Decimal::kPoint).kind != Number::kBad;
    }
    for (size_t i = 0; i < held.size(); i += are_pairs ? 2 : 1)
      visit(name_, are_pairs ? held[i] + kMapMark + held[i + 1] : held[i]);
  }

  // A number keeps its digits, of which an id may have more than a double does. Python writes NaN
  // and Infinity, though JSON has neither.
  std::string_view TextOf(std::string_view token) {
    if (token == "null" || token == "NaN") return {};
    if (token == "true" || token == "false" || token == "Infinity" || token == "-Infinity")
      return token;
    double number = 0;
    const auto [end, error] = std::from_chars(token.begin(), token.end(), number);
    if (error != std::errc() || end != token.end() || !std::isfinite(number))
      throw simdjson::simdjson_error(simdjson::NUMBER_ERROR);
    return token.find_first_of("eE") == std::string_view::npos ? token
                                                               : NumberText(number, buffer_);
  }

  void Give(std::string_view text, Visit visit) {
    name_bytes_ += name_.size();
    if (name_bytes_ > kMostNameBytes) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
    visit(name_, text);
  }

  json::parser parser_;
  std::string padded_;
  std::string name_;
  size_t name_bytes_ = 0;
  std::string_view text_;
  NumberBuffer buffer_;
};

class JsonLines final : public PairFormat {
 public:
  JsonLines() : PairFormat({.name = "jsonl", .has_types = true}) {}

  bool Recognizes(std::span<const std::string_view> lines) const override {
    const auto is_object = [](std::string_view line) {
      line = Trim(line);
      return line.starts_with('{') && line.ends_with('}') &&
             Trim(line.substr(1)).find_first_of("\"}") == 0;
    };
    // The first may be cut, as any other. But a table's header is no part of an object.
    return Trim(lines[0]).starts_with('{') &&
           2 * std::ranges::count_if(lines, is_object) >= std::ssize(lines);
  }

  bool StandsInFor(const FormatTraits& /*of_job*/, FileStart& /*file*/,
                   const pb::DataConfig& /*data*/, Labels /*labels*/) const override {
    return true;
  }

  std::unique_ptr<PairParser> NewPairParser() const override {
    return std::make_unique<JsonParser>();
  }
};

}  // namespace

const DataFormat& JsonLinesFormat() {
  static const auto* const format = new JsonLines;
  return *format;
}

}  // namespace oarlock
