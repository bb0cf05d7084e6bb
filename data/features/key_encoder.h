#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/batch.h"
#include "data/features/keys.h"
#include "data/formats/layout.h"
#include "data/formats/unicode.h"

namespace oarlock {

class IdSet;

using Values = std::span<const std::string_view>;

// Why a row is bad.
template <typename... Parts>
std::string InColumn(std::string_view column, const Parts&... parts) {
  return Cat("column ", Escape(column), ": ", parts...);
}

// No space, control byte, point or byte beyond ASCII: the text is canonical as it stands.
inline bool HasPlainBytes(std::string_view text) {
  const auto is_plain_word = [](const char* bytes) {
    constexpr uint64_t kOnes = 0x0101010101010101;
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof(word));
    // A byte's top bit shows that it is high, below '!', or a point.
    return ((word | (word - kOnes * '!') | ((word ^ kOnes * '.') - kOnes)) & kOnes * 0x80) == 0;
  };
  if (text.size() < sizeof(uint64_t)) {
    return std::ranges::all_of(text, [](signed char c) { return c > ' ' && c != '.'; });
  }
  for (; text.size() > 2 * sizeof(uint64_t); text.remove_prefix(sizeof(uint64_t))) {
    if (!is_plain_word(text.data())) return false;
  }
  return is_plain_word(text.data()) && is_plain_word(&text[text.size() - sizeof(uint64_t)]);
}

// Appends the pieces of `text`; none if it is empty. It stops past kMostValues.
void SplitAt(std::string_view text, std::string_view split, std::vector<std::string_view>& items,
             bool keeps_empty = true);

// The keys of the last row.
std::span<const uint64_t> LastKeys(const SparseValues& values);

// Turns the values of one file's cells into keys. Not thread-safe.
class KeyEncoder {
 public:
  // `encoding` is the job's. The values of a text file must have passed its TextDecoder.
  KeyEncoder(Encoding encoding, const Layout& layout);

  // In a text file, control bytes and invalid UTF-8 are signs of damage, unless they were written
  // with an escape.
  void set_had_escapes(bool had) { had_escapes_ = had; }

  // The text that a key is made from; none for junk. It lasts until the next call.
  std::optional<std::string_view> Canonical(std::string_view value);

  // Both add one row to `out`, and return why it is bad, or nothing. `ids` gets each key's text.
  std::string Append(const pb::SparseColumn& column, uint64_t seed, Values values,
                     SparseValues& out, IdSet* ids = nullptr);
  std::string AppendCross(const pb::SparseColumn& column,
                          std::span<const std::span<const uint64_t>> members, SparseValues& out);

 private:
  std::string AppendValue(const pb::SparseColumn& column, uint64_t seed, std::string_view value,
                          SparseValues& out, IdSet* ids);

  Encoding encoding_;
  Decimal decimal_;
  bool is_text_;
  bool is_decoded_;
  bool had_escapes_ = false;
  std::string scratch_;
  std::vector<std::string_view> items_;
  std::vector<uint64_t> combination_;
};

}  // namespace oarlock
