// Keeps the readers' targets useful: their seeds must give rows, and changed seeds break nothing.
#include "base/random.h"
#include "tests/fuzz/readers.h"
#include "tests/support/check.h"

namespace oarlock::fuzz {
namespace {

void Mutate(std::string& input, Random& random) {
  constexpr std::string_view kMarks = "\",;|\t\r\n :#.-e0";
  const size_t at = random.Below(input.size());
  switch (random.Below(5)) {
    case 0:
      input[0] = static_cast<char>(random.Next());
      break;
    case 1:
      input[at] = static_cast<char>(random.Next());
      break;
    case 2:
      input.insert(at + 1, 1, kMarks[random.Below(kMarks.size())]);
      break;
    case 3:
      input.insert(at + 1, input.substr(random.Below(input.size()), random.Below(20)));
      break;
    default:
      input.erase(at + 1, random.Below(20));
  }
}

class ReaderFuzz : public testing::TestWithParam<const char*> {};

TEST_P(ReaderFuzz, EverySeedGivesRows) {
  for (const std::string& seed : ReaderSeeds(GetParam())) {
    EXPECT_GT(Must(ExerciseReader(GetParam(), seed)), 0) << Escape(seed);
  }
}

TEST_P(ReaderFuzz, ChangedSeedsBreakNoInvariant) {
  constexpr int kMutantsOfEachSeed = 8;
  Random random({1});
  int with_rows = 0;
  int without = 0;
  for (std::string input : ReaderSeeds(GetParam())) {
    for (int i = 0; i < kMutantsOfEachSeed; ++i) {
      Mutate(input, random);
      const StatusOr<int64_t> rows = ExerciseReader(GetParam(), input);
      ASSERT_EQ(rows.status(), OkStatus()) << Escape(input);
      ++(*rows > 0 ? with_rows : without);
    }
  }
  EXPECT_GT(with_rows * 20, without);
  EXPECT_GT(without * 20, with_rows);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, ReaderFuzz, testing::ValuesIn(kReaderTargets),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace oarlock::fuzz
