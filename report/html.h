// HTML in which a string is always text. Only literals, and what goes through Html::Markup, can be
// anything else.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace oarlock {

// It is a value.
class Html {
 public:
  static constexpr size_t kMostTextBytes = 1000;

  Html() = default;
  // `markup` may hold nothing that came from a user.
  static Html Markup(std::string markup);
  // Invalid UTF-8, control characters and those that turn the direction of writing show as \xNN. A
  // longer text is cut, and ends in an ellipsis.
  static Html Text(std::string_view text, size_t most_bytes = kMostTextBytes);

  Html& operator+=(const Html& other) {
    markup_ += other.markup_;
    return *this;
  }
  Html& operator+=(std::string_view text) { return *this += Text(text); }

  const std::string& markup() const { return markup_; }
  bool empty() const { return markup_.empty(); }

 private:
  std::string markup_;
};

// Each part is Html, or else text.
template <typename... Parts>
Html Join(const Parts&... parts) {
  Html html;
  ((html += parts), ...);
  return html;
}

// An element's name and attributes, as in "td class='number'". It can only be a literal.
class StartTag {
 public:
  consteval StartTag(const char* text) : text_(text) {}  // NOLINT(google-explicit-constructor)
  Html Around(const Html& content) const;

 private:
  std::string_view text_;
};

template <typename... Parts>
Html Element(StartTag tag, const Parts&... parts) {
  return tag.Around(Join(parts...));
}

// A user's name or value. One in a script that runs from the right leaves its neighbours in place.
Html Name(std::string_view text);

// For the page's numbers. All give a dash for one that is unset or not finite.
std::string Fixed(std::optional<double> number, int decimals = 4);
std::string Whole(std::optional<double> number);

}  // namespace oarlock
