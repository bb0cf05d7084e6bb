// The pieces that the page's sections are built from.
#pragma once

#include <string>
#include <vector>

#include "report/html.h"

namespace oarlock {

// A table of many labels, and a section with a part for each label, show only the first ones.
inline constexpr size_t kMostLabelRows = 32;
inline constexpr size_t kMostLabelParts = 4;

// What people call a metric of NamedFigures.
std::string TitleOf(const std::string& metric);

// Remarks below a heading or a figure.
template <typename... Parts>
Html Note(const Parts&... parts) {
  return Element("p class='note'", parts...);
}
// Stands where something is not shown, and says why.
template <typename... Parts>
Html Missing(const Parts&... parts) {
  return Element("p class='missing'", parts...);
}
// Nothing if all are shown. `noun` is singular.
Html NoteOfOmitted(size_t all, size_t shown, const std::string& noun);

Html Card(const Html& title, const Html& content);
// Lays cards side by side, as far as they fit.
Html Cards(const Html& cards);

// The first column is flush left, and the others flush right. It is a value.
class HtmlTable {
 public:
  explicit HtmlTable(const std::vector<Html>& headings);
  void AddRow(const std::vector<Html>& cells);
  // On a narrow screen it scrolls by itself.
  Html Finish() const;

 private:
  Html head_;
  Html body_;
};

}  // namespace oarlock
