#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/batch.h"
#include "data/features/keys.h"
#include "data/features/spelling.h"
#include "data/formats/layout.h"
#include "data/formats/printed_list.h"
#include "data/formats/unicode.h"

namespace oarlock {

class IdSet;

using Values = std::span<const std::string_view>;

// Why a row is bad.
template <typename... Parts>
std::string InColumn(std::string_view column, const Parts&... parts) {
  return Cat("column ", Escape(column), ": ", parts...);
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
  KeyEncoder(Encoding encoding, const Layout& layout, int key_version);
  KeyEncoder(const pb::DataConfig& data, const Layout& layout)
      : KeyEncoder(EncodingOf(data.encoding()).value_or(Encoding::kBytes), layout,
                   data.key_version()) {
    has_other_order_ = data.has_date_order() && layout.date_order == DateOrder::kUnknown;
  }
  // For values that are UTF-8 already, unless the job takes text as bytes.
  static KeyEncoder OfDecoded(const pb::DataConfig& data);

  // In a text file, control bytes and invalid UTF-8 are signs of damage, unless they were written
  // with an escape.
  void set_had_escapes(bool had) { had_escapes_ = had; }

  // The text that a key is made from; none for junk. It lasts until the next call.
  std::optional<std::string_view> Canonical(std::string_view value, bool as_text = false);

  // Both add one row to `out`, and return why it is bad, or nothing. `ids` gets each key's text.
  std::string Append(const pb::SparseColumn& column, uint64_t seed, Values values,
                     SparseValues& out, IdSet* ids = nullptr);
  std::string AppendCross(const pb::SparseColumn& column,
                          std::span<const std::span<const uint64_t>> members, SparseValues& out);

 private:
  std::optional<std::string_view> Decoded(std::string_view value);
  // Puts a list's values in `items_`, and returns why it is bad, or nothing.
  std::string SplitList(const pb::SparseColumn& column, Values values);
  void DropPadding(const pb::SparseColumn& column);
  std::string AppendValue(const pb::SparseColumn& column, uint64_t seed, std::string_view value,
                          SparseValues& out, IdSet* ids);

  Encoding encoding_;
  Decimal decimal_;
  DateOrder date_order_;
  bool respells_;
  bool is_text_;
  bool is_decoded_;
  bool has_other_order_ = false;  // The file's dates are not in the job's order.
  bool had_escapes_ = false;
  std::string scratch_;
  std::string spelling_;
  std::string entry_;
  PrintedList printed_;
  std::vector<std::string_view> items_;
  std::vector<uint64_t> combination_;
};

}  // namespace oarlock
