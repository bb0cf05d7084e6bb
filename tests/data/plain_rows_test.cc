// The short cuts for delimited text, against the paths that take one byte or one row at a time.
#include "data/features/plain_rows.h"

#include <array>
#include <bit>
#include <numeric>

#include "base/random.h"
#include "data/features/row_parser.h"
#include "data/formats/byte_split.h"
#include "data/formats/escape_mark.h"
#include "data/formats/format_table.h"
#include "tests/support/check.h"
#include "tests/support/memory_storage.h"
#include "tests/support/read_back.h"

namespace oarlock {
namespace {

std::string TextOf(std::string_view letters, size_t size, Random& random) {
  std::string text;
  while (text.size() < size) text += letters[random.Below(letters.size())];
  return text;
}

TEST(SplitAtByte, FindsWhatALoopOverTheBytesFinds) {
  std::string any_byte(256, '\0');
  std::iota(any_byte.begin(), any_byte.end(), 0);
  const std::array<std::string_view, 5> alphabets = {",", ",,,0", "0123456789abcdefABCDEF,",
                                                     "0123456789abcdef,,,/:@`gG", any_byte};
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    Random random({seed});
    const std::string text = TextOf(alphabets[seed % alphabets.size()], random.Below(300), random);
    // With no byte to spare, so that a sanitizer sees a read past either end.
    const std::vector<char> bytes(text.begin(), text.end());
    const std::string_view record(bytes.data(), bytes.size());
    const char delimiter = seed % 7 == 0 ? static_cast<char>(random.Below(256)) : ',';
    std::vector<uint32_t> expected = {0};
    uint32_t hexadecimal_from = 0;
    for (uint32_t i = 0; i < record.size(); ++i) {
      const auto byte = static_cast<signed char>(record[i]);
      if (record[i] == delimiter) {
        expected.push_back(i + 1);
      } else if (byte < '0' || (byte | ' ') > 'f') {
        hexadecimal_from = i + 1;
      }
    }
    expected.push_back(record.size() + 1);
    for (const auto split : {SplitAtByte, SplitAtBytePortably}) {
      std::vector<uint32_t> starts(RoomToSplit(record), 7);
      const ByteSplit found = split(record, delimiter, starts.data());
      starts.resize(found.cells + 1);
      ASSERT_EQ(starts, expected) << "seed " << seed;
      ASSERT_EQ(found.hexadecimal_from, hexadecimal_from) << "seed " << seed;
    }
  }
}

// One cell in `odd_every` is not what its column usually has.
std::string RandomLine(uint64_t odd_every, Random& random) {
  static const std::vector<std::string> odd = {"-1",
                                               "-0",
                                               "0.5",
                                               "1e3",
                                               "1e999",
                                               "NA",
                                               "null",
                                               "True",
                                               "inf",
                                               " 7",
                                               "7 ",
                                               "260.0",
                                               "a,b",
                                               "\"a,b\"",
                                               "\"1\"",
                                               "\"",
                                               "\xC3\xA9",
                                               "\xFF",
                                               "\x01",
                                               "Infinity",
                                               "2020-01-02",
                                               "4.10005E+15",
                                               "123456789",
                                               "00000000",
                                               "12345678901234567890",
                                               "4095",
                                               "4096",
                                               "",
                                               "2",
                                               "1:",
                                               MarkedCell("a\tb")};
  const auto cell = [&](const std::string& usual) {
    return random.Below(odd_every) == 0 ? odd[random.Below(odd.size())] : usual;
  };
  const auto count = [&] { return cell(TextOf("0123456789", random.Below(10), random)); };
  const auto id = [&] { return cell(TextOf("0123456789abcdefAF", random.Below(13), random)); };
  const auto word = [&] { return cell(TextOf("ghjkxyzGZ_09", random.Below(20), random)); };
  std::string line = count();
  for (const std::string& next : {word(), cell(TextOf("01", 1, random)), id(), count(), id()})
    line += "," + next;
  return line;
}

class PlainRows : public testing::Test {
 protected:
  void Prepare(const std::string& more, uint64_t odd_every, Random& random) {
    data_ = DataOf(R"(format: "csv" label: "y" encoding: "utf-8" key_version: 2
                      dense { name: "m" transform: TRANSFORM_LOG1P }
                      dense { name: "n" transform: TRANSFORM_LOG1P }
                      sparse { name: "c" } sparse { name: "a" } sparse { name: "b" } )" +
                   more);
    MemoryStorage storage;
    Must(storage.Replace("rows", "n,a,y,b,m,c\n1,a,0,b,2,c\n"));
    layout_ = Must(FindLayout(storage, "rows", data_, Labels::kRequired));
    std::vector<std::string> lines(random.Below(400));
    text_.clear();
    for (std::string& line : lines) text_ += line = RandomLine(odd_every, random);
    text_ += TextOf("1,a", kRecordPadding, random);
    records_.clear();
    const char* next = text_.data();
    for (const std::string& line : lines) {
      records_.push_back({{next, line.size()}, std::ssize(records_) + 1});
      next += line.size();
    }
    random.Shuffle(std::span(records_));
  }

  Batch EmptyBatch() const {
    Batch batch;
    batch.Clear(data_.sparse_size());
    return batch;
  }

  void ExpectAsOneByOne(const Batch& batch, size_t counted_features = 0) const {
    RowParser parser(data_, layout_);
    Batch expected = EmptyBatch();
    expected.missing_rows.resize(counted_features);
    for (const Record& record : records_) parser.Append(record, 3, expected);
    const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
    const auto place = [](RowOrigin origin) { return std::pair(origin.file, origin.line); };
    const auto fault = [](const BadRow& row) {
      return std::tuple(row.origin.line, row.reason, row.good_rows_before, row.is_positive);
    };
    EXPECT_TRUE(std::ranges::equal(batch.origins, expected.origins, {}, place, place));
    EXPECT_TRUE(std::ranges::equal(batch.labels, expected.labels, {}, bits, bits));
    EXPECT_TRUE(std::ranges::equal(batch.dense, expected.dense, {}, bits, bits));
    EXPECT_TRUE(std::ranges::equal(batch.bad_rows, expected.bad_rows, {}, fault, fault));
    EXPECT_EQ(batch.weights, expected.weights);
    EXPECT_EQ(batch.groups, expected.groups);
    EXPECT_EQ(batch.missing_rows, expected.missing_rows);
    for (size_t i = 0; i < expected.sparse.size(); ++i) {
      EXPECT_EQ(batch.sparse[i].keys, expected.sparse[i].keys);
      EXPECT_EQ(batch.sparse[i].offsets, expected.sparse[i].offsets);
    }
  }

  pb::DataConfig data_;
  Layout layout_;
  std::string text_;
  std::vector<Record> records_;
};

TEST_F(PlainRows, AllTakeTheShortCut) {
  for (uint64_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    Random random({seed});
    Prepare("", /*odd_every=*/UINT64_MAX, random);
    const std::optional<PlainColumns> columns = RowEncoder(data_, layout_).plain_columns();
    ASSERT_TRUE(columns.has_value());
    Batch batch = EmptyBatch();
    EXPECT_EQ(PlainRowEncoder(columns.value_or(PlainColumns()), layout_).Append(records_, 3, batch),
              records_.size());
    ExpectAsOneByOne(batch);
  }
}

TEST_F(PlainRows, AmongOthersChangeNoBit) {
  const std::array<std::string, 9> recipes = {"",
                                              "",
                                              "",
                                              R"(decimal: ",")",
                                              R"(weight: "n")",
                                              R"(group: "a")",
                                              R"(positive: "0")",
                                              R"(sparse { name: "ab" cross: "a" cross: "b" })",
                                              R"(dense { name: "a" transform: TRANSFORM_NONE })"};
  for (uint64_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    Random random({seed});
    Prepare(recipes[seed % recipes.size()], uint64_t{4} << random.Below(8), random);
    const std::array<int, 4> countings = {0, 0, data_.dense_size(),
                                          data_.dense_size() + data_.sparse_size()};
    const size_t counted_features = countings[random.Below(countings.size())];
    RowParser parser(data_, layout_);
    Batch batch = EmptyBatch();
    batch.missing_rows.resize(counted_features);
    for (std::span<const Record> rest = records_; !rest.empty();) {
      const size_t rows = std::min<size_t>(random.Below(200), rest.size());
      parser.Append(rest.first(rows), 3, batch);
      rest = rest.subspan(rows);
    }
    ExpectAsOneByOne(batch, counted_features);
  }
}

}  // namespace
}  // namespace oarlock
