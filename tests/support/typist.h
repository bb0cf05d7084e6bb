// One writer's habits, from the list in docs/reference/data.md.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/random.h"

namespace oarlock {

// A number, in hundredths. It has at most 6 digits that matter, so a float keeps it.
using Cents = std::optional<int64_t>;

class Typist {
 public:
  // With `plain`, the text is UTF-8 as it stands, and numbers are as programs write them.
  Typist(Random& random, bool plain);

  bool OneIn(uint64_t count) { return random_.Below(count) == 0; }
  std::string Pick(const std::vector<std::string>& choices) {
    return choices[random_.Below(choices.size())];
  }

  // A value in its canonical form, which may hold any of the ASCII `marks`.
  std::string RandomWord(const std::string& marks);
  Cents RandomCents();

  // Ways to write a value that do not change it.
  std::string Word(const std::string& word);
  std::string Number(Cents cents);
  std::string Label(bool label) const { return labels_[label ? 1 : 0]; }

  const std::string& decimal() const { return decimal_; }

  // `text` is UTF-8 with LFs. It gets the writer's line ends and encoding.
  std::string Save(std::string text) const;

 private:
  enum class Saved : uint8_t { kUtf8, kMarked, kDecomposed, kUtf16Little, kUtf16Big, kLatin1 };

  Random& random_;
  bool plain_;
  Saved saved_ = Saved::kUtf8;
  std::string line_end_;
  bool ends_last_line_;
  std::string decimal_ = ".";
  std::string thousands_;
  std::vector<std::string> labels_;
};

}  // namespace oarlock
