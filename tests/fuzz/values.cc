#include "tests/fuzz/values.h"

#include <algorithm>
#include <cmath>

#include "data/features/spelling.h"
#include "data/files/partitions.h"
#include "data/formats/folder_columns.h"
#include "data/formats/printed_list.h"
#include "data/guesses/lists.h"
#include "data/guesses/values.h"
#include "tests/fuzz/streams.h"

namespace oarlock::fuzz {
namespace {

StatusOr<bool> CheckNumber(std::string_view text, Decimal decimal) {
  const Number number = ParseNumber(text, decimal);
  if (number.kind == Number::kFinite && !std::isfinite(number.value))
    return Broken("a finite number is not finite");
  // Whatever is read where the mark is in doubt reads the same with one of the marks.
  const Number either = ParseNumber(text, Decimal::kEither);
  const auto agrees = [&](Decimal mark) {
    const Number other = ParseNumber(text, mark);
    return other.kind == Number::kFinite && other.value == either.value;
  };
  if (either.kind == Number::kFinite && !agrees(Decimal::kPoint) && !agrees(Decimal::kComma))
    return Broken("a number has a third reading");
  return number.kind == Number::kFinite;
}

StatusOr<bool> CheckTime(std::string_view text, DateOrder order) {
  const WrittenTime time = ParseTimeOrCount(text, order);
  if (time.kind != WrittenTime::kTime) return false;
  const absl::Time instant = time.In(absl::UTCTimeZone());
  const int64_t year = absl::ToCivilYear(instant, absl::UTCTimeZone()).year();
  if (year < 0 || year > 9999) return true;
  const WrittenTime again = ParseTime(UtcText(time), DateOrder::kUnknown);
  if (again.kind == WrittenTime::kTime && again.In(absl::UTCTimeZone()) == instant) return true;
  return Broken("a time's text is another time");
}

StatusOr<bool> CheckSpelling(std::string_view text, DateOrder order) {
  std::string scratch;
  const std::string once(Respell(text, order, scratch));
  if (Respell(once, order, scratch) != once) return Broken("a spelling changes again");
  const Number before = ParseNumber(text, Decimal::kPoint);
  const Number after = ParseNumber(once, Decimal::kPoint);
  if (before.kind == Number::kFinite && after.kind == Number::kFinite &&
      std::abs(before.value - after.value) > 1e-7 * std::abs(before.value) + 1e-44)
    return Broken("a spelling is another number");
  return once != text || IsRoundedId(text);
}

StatusOr<bool> CheckList(std::string_view text, bool spaces_part_words) {
  PrintedList list;
  if (list.Parse(text, spaces_part_words) == PrintedList::Result::kNoList) return false;
  size_t bytes = 0;
  for (const std::string_view item : list.items()) bytes += item.size();
  if (bytes > text.size() || std::ranges::count(list.items(), "") > 0)
    return Broken("a list's values are not in its text");
  return true;
}

StatusOr<bool> CheckPath(const std::string& path) {
  constexpr size_t kLongest = 64;  // A range may stand for 100,000 paths.
  const bool has_folders = !FolderColumnsOf(path).empty();
  if (path.size() > kLongest) return has_folders;
  const StatusOr<std::vector<std::string>> paths = ExpandRanges(path);
  if (paths.ok() ? paths->empty() : !absl::IsInvalidArgument(paths.status()))
    return Broken("a range has neither values nor a reason");
  return has_folders || (paths.ok() && paths->size() > 1);
}

// Each line is a cell of a column.
void Guess(std::string_view text) {
  std::vector<SampleCell> cells;
  for (const absl::string_view line : absl::StrSplit(AbslView(text), '\n')) {
    const std::string_view value = Trim({line.data(), line.size()});
    cells.push_back(value.empty() ? SampleCell() : SampleCell{std::string(value)});
  }
  const std::string split = GuessSplit(cells);
  GuessPadding(cells, split);
  AreWeightMaps(cells, split);
  GuessVectorShape(cells);
  ReadNumbers(cells);
  ReadTimes(cells, DateOrder::kUnknown);
  FirstRunTogetherHour(cells);
}

}  // namespace

StatusOr<int64_t> ExerciseValue(std::string_view text, uint8_t settings) {
  text = Trim(text);
  const auto order = static_cast<DateOrder>(settings % 3);
  Guess(text);
  int64_t taken = 0;
  for (const StatusOr<bool>& took :
       {CheckNumber(text, static_cast<Decimal>(settings >> 2 & 3)), CheckTime(text, order),
        CheckSpelling(text, order), CheckList(text, settings >= 128),
        CheckPath(std::string(text))}) {
    OARLOCK_TRY(took.status());
    taken += *took ? 1 : 0;
  }
  return taken;
}

std::vector<std::string> ValueSeeds() {
  std::vector<std::string> seeds;
  for (const char* text : {"1.50",
                           "5.4623111E7",
                           "4.10005E+15",
                           "-$1,234.50",
                           "($5)",
                           "12,5 %",
                           "5 \u20AC",
                           "True",
                           "NaN",
                           "05:00:00.250",
                           "2026-03-01T05:00:00.5+01:00[Europe/Paris]",
                           "20260301T050000Z",
                           "20260301050000",
                           "3/13/26 5:00 PM",
                           "13.03.2026",
                           "10/Oct/2000:13:55:36 -0700",
                           "Wed Oct 10 20:19:24 +0000 2018",
                           "March 1, 2026",
                           "1772341200123",
                           "[3, 17]",
                           "['a', \"b\\u00e9\", None]",
                           "[  3  17 ... 4]",
                           "[np.int64(3), np.str_('a')]",
                           "{a,\"b c\",NULL}",
                           "{'a': 1.5}",
                           "{a -> 1.5}",
                           "[('a', 1.5)]",
                           "(40,[1,3],[0.5,0.25])",
                           "logs/country=U%53/a.csv",
                           "{2026-03-01T22..2026-03-02T01}",
                           "dt={2026-03-01/h=22..2026-03-02/h=01}/{1..2}"}) {
    seeds.push_back(std::string(1, '\0') + text);
  }
  return seeds;
}

}  // namespace oarlock::fuzz
