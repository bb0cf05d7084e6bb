#include <numeric>

#include <absl/strings/str_join.h>

#include "base/random.h"
#include "data/features/row_parser.h"
#include "insight/slices.h"
#include "insight/source_columns.h"
#include "tests/insight/samples.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using Lines = std::vector<std::vector<std::string>>;

pb::DataConfig PlainRecipe() { return CsvRecipe("label: 'y' dense {name: 'x'}"); }

// Sorted by label. The positive rows are ten times as long as the others.
std::vector<std::string> SortedFiles() {
  std::vector<std::string> files(2, "y,x,pad\n");
  for (int i = 0; i < 2000; ++i)
    files[i < 500 ? 0 : 1] +=
        Cat(i / 1000, ",", i, ",", std::string(i < 1000 ? 10 : 200, 'a'), "\n");
  return files;
}

double PositiveShare(const RowSample& sample) {
  double positives = 0;
  for (const SampledFile& file : sample.files) {
    for (const SampledRecord& record : file.records) positives += record.text[0] == '1' ? 1 : 0;
  }
  return positives / static_cast<double>(sample.drawn_rows());
}

TEST(RowSample, IsUniformOverSortedFilesUnderEitherLimit) {
  for (SampleOptions options : {SampleOptions{.most_rows = 200}, {.most_bytes = 36'000}}) {
    double share = 0;
    for (options.seed = 0; options.seed < 20; ++options.seed) {
      const RowSample sample = Must(SampleOf(PlainRecipe(), SortedFiles(), options));
      EXPECT_EQ(sample.offered_rows(), 2000);
      EXPECT_NEAR(sample.drawn_rows(), 200, options.most_rows > 0 ? 0 : 50);
      share += PositiveShare(sample) / 20;
    }
    EXPECT_NEAR(share, 0.5, 0.03);
  }
}

TEST(RowSample, AWideModelGetsFewerRows) {
  pb::DataConfig data = PlainRecipe();
  EXPECT_EQ(UsualSampleRows(data), 100'000);
  for (int i = 1; i < 500; ++i) data.add_dense()->set_name(Cat("x", i));
  EXPECT_EQ(UsualSampleRows(data), 20'000);
}

TEST(RowSample, RowsWithoutLabelsAreRefused) {
  EXPECT_THAT(SampleOf(PlainRecipe(), {"x,z\n1,2\n"}), IsMistake("only on rows with labels"));
  EXPECT_THAT(EncodedRows::Of(Must(SampleOf(PlainRecipe(), {"y,x\n,2\n,3\n"})), {}),
              IsMistake("good rows with labels"));
  EXPECT_THAT(EncodedRows::Of(Must(SampleOf(PlainRecipe(), {"y,x\n"})), {}), IsMistake("no rows"));
}

constexpr std::array kColumns = {"y", "age", "at", "born", "city", "os", "tags", "terms", "vector"};

pb::DataConfig RichRecipe() {
  return CsvRecipe(R"(
      label: 'y'
      dense {name: 'age'}
      dense {name: 'lived' column: 'at' since: 'born' missing: 'unknown'}
      dense {name: 'vector' size: 2 transform: TRANSFORM_NONE}
      sparse {name: 'age_bucket' column: 'age' boundaries: [20, 40]}
      sparse {name: 'age_bucket*os' cross: ['age_bucket', 'os']}
      sparse {name: 'city'}
      sparse {name: 'city*tags' cross: ['city', 'tags'] split: '|'}
      sparse {name: 'era' column: 'at' since: 'born' missing: 'unknown' boundaries: [3e7, 6e7]}
      sparse {name: 'era*hour' cross: ['era', 'hour']}
      sparse {name: 'hour' column: 'at' part: TIME_PART_HOUR}
      sparse {name: 'tags' split: '|'}
      sparse {name: 'terms' split: ' ' weighted: true})");
}

Lines RichLines(size_t count) {
  Random random({1});
  const auto below = [&](uint64_t bound) { return random.Below(bound); };
  Lines lines;
  while (lines.size() < count) {
    const std::vector<std::string> tags = {Cat("t", below(9)), Cat("t", below(9)), "t"};
    lines.push_back({Cat(below(2)), below(8) == 0 ? "" : Cat(below(70)),
                     Cat("2026-03-0", 1 + below(9), " 1", below(10), ":30:00"),
                     below(8) == 0 ? "unknown" : Cat("202", 3 + below(3), "-01-1", below(10)),
                     Cat("c", below(5)), Cat("os", below(3)),
                     absl::StrJoin(tags.begin(), tags.begin() + below(4), "|"),
                     below(4) == 0 ? "" : Cat("a:", below(5), " b", below(4), ":0.5"),
                     Cat(below(9), " ", below(9))});
  }
  return lines;
}

std::string TextOf(const Lines& lines) {
  std::string text = absl::StrJoin(kColumns, ",") + "\n";
  for (const std::vector<std::string>& line : lines) text += absl::StrJoin(line, ",") + "\n";
  return text;
}

TEST(SourceColumns, EachHasEveryFeatureThatReadsIt) {
  std::vector<std::string> found;
  for (const SourceColumn& column : SourceColumnsOf(RichRecipe()))
    found.push_back(Cat(column.name, ": ", absl::StrJoin(column.features, " ")));
  EXPECT_THAT(found,
              ElementsAre("age: age age_bucket age_bucket*os", "at: era era*hour hour lived",
                          "born: era era*hour lived", "city: city city*tags", "os: age_bucket*os",
                          "tags: city*tags tags", "terms: terms", "vector: vector"));
}

TEST(EncodedRows, AShuffleGivesWhatTheShuffledFileWould) {
  const pb::DataConfig data = RichRecipe();
  const Lines lines = RichLines(60);
  const EncodedRows rows = RowsOf(data, {TextOf(lines)});
  ASSERT_EQ(rows.rows(), lines.size());
  std::vector<uint32_t> donors(lines.size());
  std::iota(donors.begin(), donors.end(), 0);
  Random({2}).Shuffle(std::span(donors));
  const Range part = {7, 50};

  for (size_t column = 1; column < kColumns.size(); ++column) {
    SCOPED_TRACE(kColumns[column]);
    Lines shuffled = lines;
    for (size_t row = 0; row < lines.size(); ++row)
      shuffled[row][column] = lines[donors[row]][column];
    const SampledFile file = Must(SampleOf(data, {TextOf(shuffled)})).files[0];
    RowParser parser(data, file.layout.layout);
    Batch expected;
    expected.Clear(data.sparse_size());
    for (size_t row = part.begin; row < part.end; ++row)
      parser.Append({file.records[row].text, 0}, 0, expected);

    Batch batch;
    rows.Fill(part, {kColumns[column], donors}, batch);
    EXPECT_EQ(batch.dense, expected.dense);
    ASSERT_EQ(batch.sparse.size(), expected.sparse.size());
    for (size_t i = 0; i < batch.sparse.size(); ++i) {
      EXPECT_EQ(batch.sparse[i].keys, expected.sparse[i].keys) << i;
      EXPECT_EQ(batch.sparse[i].offsets, expected.sparse[i].offsets) << i;
      EXPECT_EQ(batch.sparse[i].values, expected.sparse[i].values) << i;
    }
  }
}

TEST(EncodedRows, AValueKeepsItsMeaningInARowOfAnotherLayout) {
  const pb::DataConfig data = CsvRecipe("label: 'y' dense {name: 'x' transform: TRANSFORM_NONE}");
  const EncodedRows rows = RowsOf(data, {"y,x\n1,0.5\n0,bad\n0,1.5\n", "x;y\n2,5;1\n3,5;0\n"});
  Batch batch;
  rows.Fill({0, 4}, {"x", std::array<uint32_t, 4>{3, 2, 1, 0}}, batch);
  EXPECT_THAT(batch.dense, ElementsAre(3.5, 2.5, 1.5, 0.5));
  EXPECT_THAT(rows.AreGood(), ElementsAre(true, false, true, true, true));
}

TEST(Slicings, AreChosenAmongColumnsOfAFewSingleValues) {
  const RowSample sample = Must(SampleOf(RichRecipe(), {TextOf(RichLines(200))}));
  const EncodedRows rows = Must(EncodedRows::Of(sample, {}));
  const std::vector<std::string> columns = {"tags", "age", "os", "at", "city"};
  const std::vector<Slicing> slicings = ChooseSlicings(sample, rows, columns, 5);
  ASSERT_EQ(slicings.size(), 2);
  EXPECT_EQ(slicings[0].column, "os");
  EXPECT_EQ(slicings[1].column, "city");
  std::vector<std::string> found;
  std::vector<std::string> cities;
  for (const uint16_t slice : slicings[1].slice_of_row) found.push_back(slicings[1].values[slice]);
  for (const std::vector<std::string>& line : RichLines(200)) cities.push_back(line[4]);
  EXPECT_THAT(found, ElementsAreArray(cities));
  EXPECT_EQ(ChooseSlicings(sample, rows, columns, 1).size(), 1);
}

TEST(Slicings, AColumnOfTooManyValuesIsRefused) {
  const RowSample sample = Must(SampleOf(PlainRecipe(), SortedFiles(), {.kept = {"x"}}));
  EXPECT_THAT(SliceByKept(sample, Must(EncodedRows::Of(sample, {})), {"x"}),
              IsMistake("more than 1,000 values"));
}

}  // namespace
}  // namespace oarlock
