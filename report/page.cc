#include "report/page.h"

#include "base/path.h"
#include "base/version.h"
#include "report/blocks.h"
#include "report/sections.h"
#include "report/style.h"

namespace oarlock {
namespace {

constexpr std::string_view kHead = R"(<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)";

struct PageSection {
  const char* id;
  const char* title;
  Html content;  // A section without any is left out.
};

std::vector<PageSection> MeasuredSections(const StatusOr<Measurement>& measurement) {
  if (!measurement.ok()) {
    return {{"rows", "Measured rows",
             Join(Missing("There is no calibration plot, no importance and no slice, because ",
                          "the model could not be measured: ", Message(measurement.status()), "."),
                  Note("To measure a trained model on other rows, give their files: ",
                       Element("code", "oarlock report DIR FILE... --out report.html")))}};
  }
  const Assessment& assessment = measurement->assessment;
  return {{"rows", "Measured rows", MeasuredRowsSection(*measurement)},
          {"calibration", "Calibration", CalibrationSection(assessment)},
          {"importance", "Importance", ImportanceSection(assessment)},
          {"slices", "Slices", SlicesSection(assessment)}};
}

std::vector<PageSection> SectionsOf(const Report& report) {
  std::vector<PageSection> sections = {{"result", "Result", ResultSection(report.job)},
                                       {"warnings", "Warnings", WarningsSection(report)},
                                       {"curves", "Curves", CurvesSection(report.job)}};
  std::ranges::move(MeasuredSections(report.measurement), std::back_inserter(sections));
  sections.push_back({"drift", "Drift", DriftSection(report.job)});
  sections.push_back({"settings", "Settings", SettingsSection(report.job)});
  std::erase_if(sections, [](const PageSection& section) { return section.content.empty(); });
  return sections;
}

Html Badge(const std::string& state) {
  if (state == "finished") return Element("span class='badge finished'", state);
  if (state == "failed") return Element("span class='badge failed'", state);
  return Element("span class='badge'", state);
}

}  // namespace

std::string PageOf(const Report& report) {
  Html links;
  Html sections;
  for (const auto& [id, title, content] : SectionsOf(report)) {
    links += Html::Markup(Cat("<a href='#", id, "'>", title, "</a>"));
    sections += Join(Html::Markup(Cat("\n<section id='", id, "'>")), Element("h2", title), content,
                     Html::Markup("</section>"));
  }
  const std::string name = FileNameOf(report.job.dir);
  const std::string digest = TextAt(report.job.summary, "model_digest");
  const Html header = Element("header", Element("h1", Name(name), " ", Badge(report.job.state)),
                              Note(Element("bdi", report.job.dir)), Element("nav", links));
  const Html footer = Element("footer", "Written by Oarlock ", kVersion, ".",
                              digest.empty() ? "" : Cat(" The model's digest is ", digest, "."));
  return Cat(kPageStart, kHead, Element("title", name, " – Oarlock report").markup(), "\n<style>",
             kStyle, "</style></head>\n",
             Element("body", header, Element("main", sections), "\n", footer).markup(),
             "</html>\n");
}

}  // namespace oarlock
