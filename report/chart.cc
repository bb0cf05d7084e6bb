#include "report/chart.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include <absl/strings/str_format.h>

#include "base/text.h"
#include "base/thread_pool.h"

namespace oarlock {
namespace {

// In the units of the view box, which are about pixels.
constexpr double kWidth = 400;
constexpr double kHeight = 250;
constexpr double kLeft = 54;
constexpr double kRight = 384;
constexpr double kTop = 10;
constexpr double kBottom = 208;

// Far below overflow, so that a range can be measured and padded.
bool IsDrawable(double value) { return std::abs(value) < 1e100; }

template <typename... Numbers>
Html Shape(const absl::FormatSpec<Numbers...>& format, Numbers... numbers) {
  return Html::Markup(absl::StrFormat(format, numbers...));
}

class Axis {
 public:
  Axis(double start, double end) : start_(start), end_(end) {}

  void Cover(double value) {
    if (!IsDrawable(value)) return;
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
  }

  // Call it after the last Cover, and before the rest.
  void Pad(double share) {
    if (low_ > high_) low_ = high_ = 0;
    const double size = std::max(std::abs(low_), std::abs(high_));
    const bool is_flat = high_ - low_ <= size * 1e-6 + 1e-30;
    const double margin = is_flat ? std::max(size * 0.05, 0.01) : (high_ - low_) * share;
    low_ = low_ >= 0 ? std::max(low_ - margin, 0.0) : low_ - margin;
    high_ += margin;
  }

  double At(double value) const {
    return start_ + (end_ - start_) * std::clamp((value - low_) / (high_ - low_), 0.0, 1.0);
  }

  // Up to six multiples of 1, 2 or 5 times a power of ten.
  std::vector<double> Ticks(double least_step) const {
    const double rough = (high_ - low_) / 5.5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double factor = rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10;
    const double step = std::max(factor * power, least_step);
    const double first = std::ceil(low_ / step);
    std::vector<double> ticks;
    for (int i = 0; (first + i) * step <= high_; ++i) ticks.push_back((first + i) * step + 0.0);
    return ticks;
  }

 private:
  double start_;
  double end_;
  double low_ = INFINITY;
  double high_ = -INFINITY;
};

std::string TickText(double value) {
  for (const auto& [unit, suffix] : {std::pair{1e9, "G"}, {1e6, "M"}, {1e3, "k"}}) {
    if (std::abs(value) >= unit && std::abs(value) < unit * 1e3)
      return absl::StrFormat("%.6g%s", value / unit, suffix);
  }
  return absl::StrFormat("%.6g", value);
}

// A run of a series' points.
struct Run {
  Point mean;
  double low = 0;
  double high = 0;
};

std::vector<Run> RunsOf(std::vector<Point> points) {
  std::erase_if(points, [](Point point) { return !IsDrawable(point.x) || !IsDrawable(point.y); });
  std::vector<Run> runs(std::min(points.size(), LineChart::kMostPoints));
  for (size_t i = 0; i < runs.size(); ++i) {
    const Range range = Range::Part(points.size(), runs.size(), i);
    Run& run = runs[i] = {{}, INFINITY, -INFINITY};
    for (const Point& point : std::span(points).subspan(range.begin, range.size())) {
      run.mean.x += point.x / static_cast<double>(range.size());
      run.mean.y += point.y / static_cast<double>(range.size());
      run.low = std::min(run.low, point.y);
      run.high = std::max(run.high, point.y);
    }
  }
  return runs;
}

class Plot {
 public:
  // `chart` must outlive it.
  explicit Plot(const LineChart* chart) : chart_(*chart) {
    for (const Series& series : chart->series) {
      if (lines_.size() < LineChart::kMostSeries) lines_.push_back(RunsOf(series.points));
    }
    for (const std::vector<Run>& line : lines_) {
      for (const Run& run : line) Cover({run.mean.x, run.low, run.high});
    }
    for (const Whisker& whisker : chart->whiskers) Cover(whisker);
    if (!chart->x_names.empty()) {
      x_.Cover(0);
      x_.Cover(static_cast<double>(chart->x_names.size() - 1));
    }
    x_.Pad(chart->has_diagonal ? 0.05 : 0.01);
    y_.Pad(0.05);
  }

  Html Svg() const {
    Html svg = Shape("<svg class='chart' role='img' viewBox='0 0 %g %g'>", kWidth, kHeight);
    svg += Join(YAxis(), XAxis(), Marks());
    if (chart_.has_diagonal)
      svg += Shape("<path class='ideal' d='M%g %gL%g %g'/>", kLeft, kBottom, kRight, kTop);
    for (const auto& [x, low, high] : chart_.whiskers) {
      if (!IsDrawable(x) || !IsDrawable(low) || !IsDrawable(high)) continue;
      svg +=
          Shape("<path class='whisker' d='M%.1f %.1fV%.1f'/>", x_.At(x), y_.At(low), y_.At(high));
    }
    for (size_t i = 0; i < lines_.size(); ++i)
      svg += Join(Shape("<g class='s%d'>", i), Line(lines_[i]), Html::Markup("</g>"));
    return Join(svg, Html::Markup("</svg>"));
  }

  Html Legend() const {
    Html legend;
    for (size_t i = 0; i < lines_.size(); ++i) {
      if (chart_.series[i].name.empty()) continue;
      legend += Element("span", Shape("<b class='s%d'></b>", i), Name(chart_.series[i].name));
    }
    return legend.empty() ? legend : Element("div class='legend'", legend);
  }

 private:
  void Cover(const Whisker& extent) {
    x_.Cover(extent.x);
    for (const double value : {extent.low, extent.high}) {
      y_.Cover(value);
      if (chart_.has_diagonal) x_.Cover(value);
    }
    if (chart_.has_diagonal) y_.Cover(extent.x);
  }

  static Html Label(double x, double y, const char* anchor, std::string_view text) {
    constexpr size_t kMostBytes = 24;
    return Join(Shape("<text x='%.1f' y='%.1f' text-anchor='%s'>", x, y, anchor),
                Html::Text(text, kMostBytes), Html::Markup("</text>"));
  }

  Html YAxis() const {
    Html axis;
    for (const double tick : y_.Ticks(0)) {
      axis += Shape("<path class='grid' d='M%g %.1fH%g'/>", kLeft, y_.At(tick), kRight);
      axis += Label(kLeft - 7, y_.At(tick) + 4, "end",
                    chart_.is_share ? TickText(100 * tick) + "%" : TickText(tick));
    }
    return axis;
  }

  Html XAxis() const {
    constexpr double kLine = kBottom + 17;
    Html axis = Shape("<path class='axis' d='M%g %gH%g'/>", kLeft, kBottom, kRight);
    axis += Label((kLeft + kRight) / 2, kHeight - 5, "middle", chart_.x_label);
    if (const std::vector<std::string>& names = chart_.x_names; !names.empty()) {
      axis += Label(kLeft, kLine, "start", names.front());
      if (names.size() > 1) axis += Label(kRight, kLine, "end", names.back());
      return axis;
    }
    for (const double tick : x_.Ticks(chart_.has_whole_x ? 1 : 0)) {
      axis += Shape("<path class='axis' d='M%.1f %gv4'/>", x_.At(tick), kBottom);
      axis += Label(x_.At(tick), kLine, "middle", TickText(tick));
    }
    return axis;
  }

  Html Marks() const {
    constexpr int kSpacing = 2;
    std::set<int> places;
    for (const double x : chart_.marked_x) {
      if (IsDrawable(x)) places.insert(static_cast<int>(std::lround(x_.At(x) / kSpacing)));
    }
    std::string path;
    for (const int place : places)
      absl::StrAppendFormat(&path, "M%d %gV%g", place * kSpacing, kTop, kBottom);
    return Html::Markup(path.empty() ? "" : Cat("<path class='mark' d='", path, "'/>"));
  }

  Html Line(const std::vector<Run>& runs) const {
    constexpr size_t kMostDots = 40;
    const auto at = [&](double x, double y) {
      return absl::StrFormat("%.1f,%.1f ", x_.At(x), y_.At(y));
    };
    std::string means;
    std::string highs;
    std::string lows;
    Html dots;
    for (const auto& [mean, low, high] : runs) {
      means += at(mean.x, mean.y);
      highs += at(mean.x, high);
      lows.insert(0, at(mean.x, low));
      if (runs.size() <= kMostDots)
        dots += Shape("<circle cx='%.1f' cy='%.1f' r='3'/>", x_.At(mean.x), y_.At(mean.y));
    }
    const std::string band = highs == means ? "" : Cat("<polygon points='", highs, lows, "'/>");
    return Join(Html::Markup(Cat(band, "<polyline points='", means, "'/>")), dots);
  }

  const LineChart& chart_;
  std::vector<std::vector<Run>> lines_;
  Axis x_{kLeft, kRight};
  Axis y_{kBottom, kTop};
};

}  // namespace

Html Draw(const LineChart& chart) {
  const Plot plot(&chart);
  return Join(plot.Svg(), plot.Legend());
}

Html DrawBar(double value, double reach, double least, double most) {
  const auto at = [&](double x) { return most > least ? 100 * (x - least) / (most - least) : 0; };
  return Shape(
      "<svg class='bar' aria-hidden='true'><rect x='%.2f%%' width='%.2f%%' y='2' height='12' "
      "rx='2'/><line x1='%.2f%%' x2='%.2f%%' y1='8' y2='8'/></svg>",
      at(std::min(value, 0.0)), std::abs(at(value) - at(0)), at(value - reach), at(value + reach));
}

}  // namespace oarlock
