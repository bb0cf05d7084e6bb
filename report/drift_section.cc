#include <algorithm>

#include "report/blocks.h"
#include "report/sections.h"

namespace oarlock {
namespace {

constexpr size_t kMostListed = 31;

// Without series.
LineChart ChartOver(const std::vector<PartitionRecord>& partitions) {
  LineChart chart{.x_label = "partition"};
  for (const PartitionRecord& partition : partitions) {
    if (!partition.warnings.empty())
      chart.marked_x.push_back(static_cast<double>(chart.x_names.size()));
    chart.x_names.push_back(partition.name);
  }
  return chart;
}

// The figures that any partition has, with their titles.
std::vector<std::pair<std::string, std::string>> FiguresIn(const Curves& curves) {
  const bool is_of_classes = curves.contains("logloss") || curves.contains("auc");
  std::vector<std::pair<std::string, std::string>> figures;
  if (curves.contains("label_rate")) figures.emplace_back("label_rate", "Mean label");
  for (const std::string metric : {"auc", "accuracy", "logloss", "rmse"}) {
    if (curves.contains(metric) && (metric != "rmse" || !is_of_classes))
      figures.emplace_back(metric, TitleOf(metric));
  }
  return figures;
}

// Shows the features whose rates have moved most. Nothing if none has moved.
Html RatesCard(const std::string& title, const Curves& rates, LineChart chart) {
  std::vector<std::pair<double, const Curves::value_type*>> moved;
  for (const auto& feature : rates) {
    const auto [low, high] = std::ranges::minmax(feature.second, {}, &Point::y);
    if (high.y > low.y) moved.emplace_back(high.y - low.y, &feature);
  }
  if (moved.empty()) return {};
  std::ranges::sort(moved, [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first > b.first : a.second->first < b.second->first;
  });
  moved.resize(std::min(moved.size(), LineChart::kMostSeries));
  for (const auto& [range, feature] : moved)
    chart.series.push_back({feature->first, feature->second});
  chart.is_share = true;
  return Card(Join(title), Draw(chart));
}

std::optional<double> ValueAt(const std::vector<Point>& curve, size_t place) {
  const auto found = std::ranges::lower_bound(curve, static_cast<double>(place), {}, &Point::x);
  if (found == curve.end() || found->x != static_cast<double>(place)) return std::nullopt;
  return found->y;
}

Html LatestTable(const JobRecord& job) {
  const auto figures = FiguresIn(job.partition_figures);
  std::vector<Html> headings = {Join("Partition"), Join("Rows")};
  for (const auto& [figure, title] : figures) headings.push_back(Join(title));
  HtmlTable table(headings);
  const size_t count = job.partitions.size();
  for (size_t place = count - std::min(count, kMostListed); place < count; ++place) {
    const PartitionRecord& partition = job.partitions[place];
    std::vector<Html> cells = {Name(partition.name), Join(Whole(partition.rows))};
    if (!partition.warnings.empty()) cells[0] += Element("span class='flag'", "warning");
    for (const auto& [figure, title] : figures)
      cells.push_back(Join(Fixed(ValueAt(job.partition_figures.at(figure), place))));
    table.AddRow(cells);
  }
  return Join(Card({}, table.Finish()), NoteOfOmitted(count, kMostListed, "earlier partition"));
}

Html LatestWarnings(const std::vector<PartitionRecord>& partitions) {
  constexpr size_t kMostWarnings = 20;
  std::vector<const std::string*> warnings;
  for (const PartitionRecord& partition : partitions) {
    for (const std::string& warning : partition.warnings) warnings.push_back(&warning);
  }
  if (warnings.empty()) return {};
  Html list;
  for (const std::string* each : std::span(warnings).last(std::min(warnings.size(), kMostWarnings)))
    list += Element("li", *each);
  return Join(Element("ul class='warnings'", list),
              NoteOfOmitted(warnings.size(), kMostWarnings, "earlier warning"));
}

}  // namespace

Html DriftSection(const JobRecord& job) {
  if (job.partitions.empty()) return {};
  const LineChart frame = ChartOver(job.partitions);
  auto figures = FiguresIn(job.partition_figures);
  if (job.partition_figures.contains("rows")) figures.emplace_back("rows", "Rows");
  Html cards;
  for (const auto& [figure, title] : figures) {
    LineChart chart = frame;
    chart.series = {{"", job.partition_figures.at(figure)}};
    cards += Card(Join(title), Draw(chart));
  }
  cards += RatesCard("Missing values, where they moved most", job.missing_rates, frame);
  cards += RatesCard("New keys, where they moved most", job.new_key_rates, frame);
  return Join(Note("The job scored a sample of each partition before it trained that partition. ",
                   "The figures are those of the first label.",
                   frame.marked_x.empty() ? "" : " A dashed line marks a partition with warnings."),
              Cards(cards), LatestWarnings(job.partitions), LatestTable(job));
}

}  // namespace oarlock
