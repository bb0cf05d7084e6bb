#include "report/blocks.h"

#include "base/text.h"

namespace oarlock {

std::string TitleOf(const std::string& metric) {
  for (const auto& [name, title] : {std::pair{"auc", "AUC"},
                                    {"logloss", "Log loss"},
                                    {"group_auc", "Group AUC"},
                                    {"calibration", "Calibration"},
                                    {"rmse", "RMSE"},
                                    {"accuracy", "Accuracy"}}) {
    if (metric == name) return title;
  }
  return metric;
}

Html NoteOfOmitted(size_t all, size_t shown, const std::string& noun) {
  if (all <= shown) return {};
  return Note("Not shown: ", Count(static_cast<int64_t>(all - shown), noun), ".");
}

Html Card(const Html& title, const Html& content) {
  return Element("figure", title.empty() ? title : Element("figcaption", title), content);
}

Html Cards(const Html& cards) {
  return cards.empty() ? cards : Element("div class='cards'", cards);
}

HtmlTable::HtmlTable(const std::vector<Html>& headings) {
  for (const Html& heading : headings) head_ += Element("th", heading);
}

void HtmlTable::AddRow(const std::vector<Html>& cells) {
  Html row;
  for (const Html& cell : cells) row += Element("td", cell);
  body_ += Join(Element("tr", row), "\n");
}

Html HtmlTable::Finish() const {
  return Element("div class='scroll'",
                 Element("table", Element("thead", Element("tr", head_)), Element("tbody", body_)));
}

}  // namespace oarlock
