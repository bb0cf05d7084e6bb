#pragma once

#include <algorithm>

#include "data/formats/pair_format.h"

namespace oarlock {

inline constexpr const char* kIndexedLabel = "label";

// Parses a line of libsvm or one of its variants: a label, which a file that is only scored may
// lack, pairs of `parts` pieces, and perhaps a comment. `visit_pair` gets each pair, and its first
// piece. Returns why the row is bad, or nothing.
template <typename VisitPair>
std::string ParseIndexedPairs(std::string_view line, int parts, std::string_view form,
                              PairParser::Visit visit, VisitPair visit_pair) {
  constexpr size_t kNone = std::string_view::npos;
  line = line.substr(0, line.find('#'));
  std::string_view word = TakeWord(line);
  if (word.find(':') == kNone) {
    visit(kIndexedLabel, word);
    word = TakeWord(line);
  }
  for (; !word.empty(); word = TakeWord(line)) {
    if (std::ranges::count(word, ':') != parts - 1 || word.front() == ':' || word.back() == ':' ||
        word.find("::") != kNone) {
      return Cat("the pair ", Quote(word), " is not ", form);
    }
    visit_pair(word, word.substr(0, word.find(':')));
  }
  return {};
}

}  // namespace oarlock
