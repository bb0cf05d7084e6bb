#include "data/guesses/names.h"

#include <algorithm>
#include <vector>

#include <absl/strings/ascii.h>

#include "data/formats/unicode.h"

namespace oarlock {
namespace {

// Lists of words, with a space on both sides of each.
constexpr std::string_view kLabels =
    " label target y class outcome response click clicked conversion converted liked bought "
    "purchased churn churned fraud survived ";
constexpr std::string_view kIdentifiers =
    " id ids uid uuid guid key code hash index idx zip zipcode postcode sku user item movie ip os "
    "channel product customer ad campaign advertiser publisher site app device session shop store "
    "brand category "
    "type city region country author artist song video ";
constexpr std::string_view kQuantities =
    " n num count cnt total sum mean avg min max age price cost amount bid income salary balance "
    "gain loss score rating rate ratio size length width height weight distance duration seconds "
    "minutes hours days years views clicks visits quantity qty ";
constexpr std::string_view kTargets = " rating stars overall score grade price sales revenue ";
constexpr std::string_view kClasses = " class label category digit species genre type ";
constexpr std::string_view kTimes =
    " time timestamp ts date datetime dt ds epoch unixtime created updated at day when ";
constexpr std::string_view kOtherTimes =
    " birth birthday birthdate dob born signup sign register registered registration join joined "
    "release released launch expiry expires expiration due first last since publish published ";
constexpr std::string_view kHistories =
    " history hist histories seq sequence recent previous prev past last viewed watched clicked "
    "bought purchased cart items ";
constexpr std::string_view kUsers = " user userid uid customer member visitor reviewer session ";
constexpr std::string_view kEvaluation = " test eval val valid validation holdout ";

bool Has(std::string_view list, const std::string& word) {
  return list.find(Cat(" ", word, " ")) != std::string_view::npos;
}

// "movieId2" and "MOVIE_ID" are both "movie" and "id". RecBole adds a type, as in "movie_id:token".
std::vector<std::string> Words(std::string_view name) {
  name = name.substr(0, std::min(name.find(":token"), name.find(":float")));
  std::vector<std::string> words;
  char previous = ' ';
  for (const char c : name) {
    if (absl::ascii_isalpha(c)) {
      const bool is_hump = absl::ascii_islower(previous) && absl::ascii_isupper(c);
      if (is_hump || !absl::ascii_isalpha(previous)) words.emplace_back();
      words.back() += absl::ascii_tolower(c);
    }
    previous = c;
  }
  return words;
}

bool HasWordOf(std::string_view list, std::string_view name) {
  return std::ranges::any_of(Words(name), [&](const std::string& word) { return Has(list, word); });
}

}  // namespace

bool IsNamedAsLabel(std::string_view column) {
  std::vector<std::string> words = Words(column);
  std::erase(words, "is");
  return words.size() == 1 && Has(kLabels, words[0]);
}

bool IsNamedAsIdentifier(std::string_view column) {
  const std::vector<std::string> words = Words(column);
  if (words.empty()) return false;
  const std::string& last = words.back();
  if (last == "id") return true;
  if (last.ends_with("id") && Has(kIdentifiers, last.substr(0, last.size() - 2))) return true;
  return Has(kIdentifiers, last) && !HasWordOf(kQuantities, column);
}

bool IsNamedAsQuantity(std::string_view column) {
  return HasWordOf(kQuantities, column) && !IsNamedAsIdentifier(column);
}

bool IsNamedAsTarget(std::string_view column) {
  return IsNamedAsLabel(column) || (HasWordOf(kTargets, column) && !IsNamedAsIdentifier(column));
}

bool IsNamedAsClass(std::string_view column) { return HasWordOf(kClasses, column); }
bool IsNamedAsTime(std::string_view column) { return HasWordOf(kTimes, column); }
bool IsNamedAsOtherTime(std::string_view column) { return HasWordOf(kOtherTimes, column); }
bool IsNamedAsVersion(std::string_view column) {
  return HasWordOf(" version ver osv build sdk ", column);
}
bool IsNamedAsHistory(std::string_view column) { return HasWordOf(kHistories, column); }
bool IsNamedAsUser(std::string_view column) { return HasWordOf(kUsers, column); }

bool ShareAWord(std::string_view column, std::string_view other) {
  const std::vector<std::string> others = Words(other);
  return std::ranges::any_of(Words(column), [&](const std::string& word) {
    const auto is_it = [&](const std::string& each) { return word == each || word == each + "s"; };
    return word != "id" && word != "ids" && std::ranges::any_of(others, is_it);
  });
}

bool IsNamedForEvaluation(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return HasWordOf(kEvaluation, name) && !HasWordOf(" train ", name);
}

std::string InUtf8(std::string_view text) {
  std::string converted;
  return ToUnicode(text, Encoding::kAuto, converted) ? converted : std::string(text);
}

}  // namespace oarlock
