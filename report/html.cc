#include "report/html.h"

#include <cmath>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include "base/printable.h"
#include "base/text.h"

namespace oarlock {
namespace {

constexpr const char* kDash = "–";

}  // namespace

Html Html::Markup(std::string markup) {
  Html html;
  html.markup_ = std::move(markup);
  return html;
}

Html Html::Text(std::string_view text, size_t most_bytes) {
  const bool is_cut = text.size() > most_bytes;
  // No character is cut in two.
  for (int i = 0; is_cut && i < 3 && most_bytes > 0 && (text[most_bytes] & 0xC0) == 0x80; ++i)
    --most_bytes;
  // The last two steer no terminal, so Printable keeps them: the Arabic letter mark, and the BOM.
  const std::string escaped = absl::StrReplaceAll(Printable(text.substr(0, most_bytes)),
                                                  {{"&", "&amp;"},
                                                   {"<", "&lt;"},
                                                   {">", "&gt;"},
                                                   {"\"", "&quot;"},
                                                   {"'", "&#39;"},
                                                   {"\xD8\x9C", R"(\xd8\x9c)"},
                                                   {"\xEF\xBB\xBF", R"(\xef\xbb\xbf)"}});
  return Markup(is_cut ? escaped + "…" : escaped);
}

Html StartTag::Around(const Html& content) const {
  const std::string_view name = text_.substr(0, text_.find(' '));
  return Html::Markup(Cat("<", text_, ">", content.markup(), "</", name, ">"));
}

Html Name(std::string_view text) {
  constexpr size_t kMostBytes = 80;
  return text.empty() ? Element("i", "empty") : Element("bdi", Html::Text(text, kMostBytes));
}

std::string Fixed(std::optional<double> number, int decimals) {
  if (!number || !std::isfinite(*number)) return kDash;
  if (std::abs(*number) >= 1e9) return absl::StrFormat("%.4g", *number);
  if (std::abs(*number) >= 1e4) return Whole(number);
  return absl::StrFormat("%.*f", decimals, *number);
}

std::string Whole(std::optional<double> number) {
  return number && std::abs(*number) < 1e18 ? WithCommas(std::llround(*number)) : kDash;
}

}  // namespace oarlock
