#include "tests/support/random_files.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "tests/support/saving.h"
#include "tests/support/typist.h"

namespace oarlock {
namespace {

using Texts = std::vector<std::string>;

constexpr int kFfmFields = 3;

uint64_t Key(const std::string& feature, const std::string& text) {
  return Hash64(text, Hash64(feature));
}

double Units(Cents cents) { return static_cast<double>(cents.value_or(0)) / 100; }

float Squashed(Cents cents) {
  return static_cast<float>(std::copysign(std::log1p(std::abs(Units(cents))), Units(cents)));
}

// Collects a text file's lines, and numbers its rows.
class Lines {
 public:
  void Add(const std::string& line) {
    text_ += line + "\n";
    next_line_ += 1 + std::ranges::count(line, '\n');
  }
  void Add(const std::string& line, ReadRow row) {
    row.line = next_line_;
    rows_.push_back(std::move(row));
    Add(line);
  }
  WrittenFile Save(const Typist& typist) const {
    return {typist.Save(text_), rows_, typist.decimal()};
  }

 private:
  std::string text_;
  int64_t next_line_ = 1;
  ReadRows rows_;
};

struct Click {
  bool y;
  Cents n;
  std::string id;
  Texts tags;

  // The first row has every column, and shows the decimal mark.
  Click(Typist& typist, const std::string& marks, bool is_first)
      : y(typist.OneIn(2)), n(is_first ? 1250 : typist.RandomCents()) {
    if (is_first || !typist.OneIn(6)) id = typist.RandomWord(marks);
    while ((is_first && tags.empty()) || !typist.OneIn(3)) tags.push_back(typist.RandomWord(marks));
  }

  ReadRow Read() const {
    ReadRow row{0, {y ? 1.0F : 0.0F}, {Squashed(n)}, {{Key("id", id)}, {}}};
    for (const std::string& tag : tags) row.keys[1].push_back(Key("tags", tag));
    if (tags.empty()) row.keys[1].push_back(Key("tags", ""));
    return row;
  }
};

WrittenFile Csv(size_t rows, Random& random) {
  Typist typist(random, /*plain=*/false);
  const std::string delimiter = typist.Pick({",", "\t", ";", "|", "::", "\x01"});
  const std::string pad = typist.Pick({"", "", " "});
  const std::string empty_columns = typist.Pick({"", "", delimiter, delimiter + delimiter});
  const bool quotes_all = typist.OneIn(4);
  // The job's columns, an unused one, and an unnamed index.
  std::vector<int> order(4 + random.Below(3));
  std::iota(order.begin(), order.end(), 0);
  random.Shuffle(std::span(order).first(std::min<size_t>(order.size(), 5)));
  if (order.size() == 6) std::ranges::rotate(order, order.end() - 1);
  const auto line = [&](const Texts& cells) {
    const auto write = [&](std::string* out, int column) {
      const std::string& cell = cells[column];
      const bool quoted = quotes_all || cell.find_first_of(delimiter + "\"\n") != std::string::npos;
      *out += Cat(pad, quoted ? Cat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"") : cell,
                  pad);
    };
    return absl::StrJoin(order, delimiter, write) + empty_columns;
  };

  Lines lines;
  if (typist.OneIn(3)) lines.Add(typist.Pick({"Clicks by day", "Clicks, by day; all\n"}));
  const std::string header = line({"y", "n", "id", "tags", "note", ""});
  lines.Add(typist.OneIn(3) ? absl::AsciiStrToUpper(header) : header);
  const std::string marks = typist.Pick({"", ",;|\t .\"\n"});
  for (size_t i = 0; i < rows; ++i) {
    if (typist.OneIn(10)) lines.Add(typist.OneIn(2) ? "" : Cat(delimiter, delimiter, delimiter));
    const Click click(typist, marks, i == 0);
    Texts tags;
    for (const std::string& tag : click.tags) tags.push_back(typist.Word(tag));
    lines.Add(line({typist.Label(click.y), typist.Number(click.n), typist.Word(click.id),
                    absl::StrJoin(tags, pad + "/"), typist.RandomWord(marks), Cat(i)}),
              click.Read());
  }
  return lines.Save(typist);
}

WrittenFile Criteo(size_t rows, Random& random) {
  Typist typist(random, /*plain=*/true);
  Lines lines;
  for (size_t i = 0; i < rows; ++i) {
    const bool label = typist.OneIn(2);
    ReadRow row{.labels = {label ? 1.0F : 0.0F}};
    std::string line = label ? "1" : "0";
    for (int column = 1; column <= 13; ++column) {
      const Cents cents = typist.RandomCents();
      line += "\t" + typist.Number(cents);
      row.dense.push_back(Squashed(cents));
    }
    for (int column = 1; column <= 26; ++column) {
      const std::string word = typist.OneIn(8) ? "" : typist.RandomWord("\",");
      line += "\t" + typist.Word(word);
      row.keys.push_back({Key(Cat("c", column), word)});
    }
    lines.Add(line, row);
  }
  return lines.Save(typist);
}

// Values of a weighted feature, each written as INDEX:NUMBER after `prefix`.
std::string Weighted(const std::string& feature, const std::string& prefix, uint64_t count,
                     Random& random, ReadRow& row) {
  std::string text;
  std::vector<uint64_t>& keys = row.keys.emplace_back();
  for (uint64_t i = 0; i < count; ++i) {
    const std::string index = Cat(random.Below(5000));
    const double value = random.Below(2) == 0 ? 1 : Units(random.Below(2000) - 1000);
    text += Cat(random.Below(8) == 0 ? "\t " : " ", prefix, index, ":", value);
    keys.push_back(Key(feature, index));
    row.values.push_back(static_cast<float>(value));
  }
  if (count == 0) {
    keys.push_back(Key(feature, ""));
    row.values.push_back(0);
  }
  return text;
}

WrittenFile Indexed(bool has_fields, size_t rows, Random& random) {
  Typist typist(random, /*plain=*/true);
  const std::string negative = typist.Pick({"0", "-1"});
  const bool has_queries = !has_fields && typist.OneIn(3);
  Lines lines;
  for (size_t i = 0; i < rows; ++i) {
    if (typist.OneIn(10)) lines.Add(has_fields ? "" : "# 1 2:3");
    const bool label = typist.OneIn(2);
    ReadRow row{.labels = {label ? 1.0F : 0.0F}};
    std::string line = label ? typist.Pick({"1", "+1", "1.0"}) : negative;
    if (has_queries) line += Cat(" qid:", i / 3);
    for (int field = 0; field < (has_fields ? kFfmFields : 1); ++field) {
      line += Weighted(has_fields ? Cat(field) : "features", has_fields ? Cat(field, ":") : "",
                       random.Below(4) + (i == 0 ? 1 : 0), random, row);
    }
    lines.Add(line + typist.Pick({"", " ", has_fields ? "" : " # 4:5"}), row);
  }
  return lines.Save(typist);
}

WrittenFile Slots(size_t rows, Random& random) {
  Typist typist(random, /*plain=*/true);
  Lines lines;
  for (size_t i = 0; i < rows; ++i) {
    const Click click(typist, ",;\"", i == 0);
    Texts pairs = {"y:" + typist.Label(click.y), "note:" + typist.RandomWord("")};
    if (click.n) pairs.push_back("n:" + typist.Number(click.n));
    if (!click.id.empty()) pairs.push_back(typist.Pick({"id:", "ID:"}) + typist.Word(click.id));
    random.Shuffle(std::span(pairs));
    // A list's values keep their order, but need not stand together.
    size_t at = 0;
    for (const std::string& tag : click.tags) {
      at += random.Below(pairs.size() - at + 1);
      pairs.insert(pairs.begin() + at++, "tags:" + typist.Word(tag));
    }
    lines.Add(absl::StrJoin(pairs, " "), click.Read());
  }
  return lines.Save(typist);
}

WrittenFile JsonLines(size_t rows, Random& random) {
  Typist typist(random, /*plain=*/true);
  Lines lines;
  for (size_t i = 0; i < rows; ++i) {
    const Click click(typist, ", \n\"\\", i == 0);
    nlohmann::json row = {{"y", click.y}, {"note", {{"a", {1, nullptr}}, {"b", {{"c", 2.5}}}}}};
    if (typist.OneIn(2)) row["y"] = click.y ? 1 : 0;
    if (click.n || typist.OneIn(2)) row["n"] = click.n ? nlohmann::json(Units(click.n)) : nullptr;
    if (!click.id.empty()) row[typist.Pick({"id", "ID"})] = click.id;
    if (!click.tags.empty() || typist.OneIn(2)) row["tags"] = click.tags;
    lines.Add(row.dump(-1, ' ', /*ensure_ascii=*/typist.OneIn(2)), click.Read());
  }
  return lines.Save(typist);
}

std::string Varint(uint64_t number) {
  std::string out;
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  return out + static_cast<char>(number);
}

std::string Field(int number, const std::string& bytes) {
  return Cat(Varint(number << 3 | 2), Varint(bytes.size()), bytes);
}

// An entry of tf.Example's map. `list` is the body of a list of that `kind`.
enum TfKind : uint8_t { kBytesList = 1, kFloatList = 2, kInt64List = 3 };
std::string TfFeature(const std::string& name, TfKind kind, const std::string& list) {
  return Field(1, Field(1, name) + Field(2, Field(kind, list)));
}

std::string TfNumber(const std::string& name, Cents cents, Typist& typist) {
  if (cents && *cents % 100 == 0 && typist.OneIn(2)) {
    return TfFeature(name, kInt64List, Field(1, Varint(*cents / 100)));
  }
  const float number = cents ? static_cast<float>(Units(cents)) : NAN;
  return TfFeature(name, kFloatList, Field(1, LittleEndian(std::bit_cast<uint32_t>(number), 4)));
}

WrittenFile TfRecords(size_t rows, Random& random) {
  Typist typist(random, /*plain=*/true);
  WrittenFile file;
  for (size_t i = 0; i < rows; ++i) {
    const Click click(typist, ", \n\"", i == 0);
    Texts features = {TfNumber("y", click.y ? 100 : 0, typist), TfFeature("note", kFloatList, "")};
    if (click.n || typist.OneIn(2)) features.push_back(TfNumber("n", click.n, typist));
    if (int64_t id = 0; absl::SimpleAtoi(click.id, &id) && Cat(id) == click.id) {
      features.push_back(TfNumber("id", id * 100, typist));
    } else if (!click.id.empty() || typist.OneIn(2)) {
      features.push_back(TfFeature("id", kBytesList, Field(1, click.id)));
    }
    std::string tags;
    for (const std::string& tag : click.tags) tags += Field(1, tag);
    features.push_back(TfFeature("tags", kBytesList, tags));
    random.Shuffle(std::span(features));
    file.bytes += FrameOfRecord(Field(1, absl::StrJoin(features, "")));
    file.rows.push_back(click.Read());
    file.rows.back().line = std::ssize(file.rows);
  }
  return file;
}

}  // namespace

pb::DataConfig WrittenData(const std::string& format) {
  std::string text = Cat("format: '", format, "' encoding: 'auto' ");
  const auto weighted = [](const std::string& name) {
    return Cat("sparse {name: '", name, "' split: ' ' weighted: true} ");
  };
  if (format == "criteo") {
    text += "label: 'label' columns: 'label' ";
    for (int i = 1; i <= 13; ++i) text += Cat("columns: 'i", i, "' dense {name: 'i", i, "'} ");
    for (int i = 1; i <= 26; ++i) text += Cat("columns: 'c", i, "' sparse {name: 'c", i, "'} ");
  } else if (format == "libsvm") {
    text += "label: 'label' " + weighted("features");
  } else if (format == "libffm") {
    text += "label: 'label' ";
    for (int field = 0; field < kFfmFields; ++field) text += weighted(Cat(field));
  } else {
    text += "label: 'y' dense {name: 'n'} sparse {name: 'id'} sparse {name: 'tags' split: '/'}";
  }
  return DataOf(text);
}

WrittenFile RandomFile(const std::string& format, size_t rows, Random& random) {
  if (format == "csv") return Csv(rows, random);
  if (format == "criteo") return Criteo(rows, random);
  if (format == "jsonl") return JsonLines(rows, random);
  if (format == "slots") return Slots(rows, random);
  if (format == "tfrecord") return TfRecords(rows, random);
  return Indexed(format == "libffm", rows, random);
}

}  // namespace oarlock
