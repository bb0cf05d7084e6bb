// Charts as inline SVG, which the page's style sheet colours.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/html.h"

namespace oarlock {

struct Point {
  double x = 0;
  double y = 0;
};

struct Series {
  std::string name;           // For the legend, if there is to be one.
  std::vector<Point> points;  // Rising in x.
};

// A vertical line.
struct Whisker {
  double x = 0;
  double low = 0;
  double high = 0;
};

struct LineChart {
  static constexpr size_t kMostSeries = 4;
  // A longer series is drawn as the means of runs of its points, within a band of their extremes.
  static constexpr size_t kMostPoints = 200;

  std::string x_label;
  std::vector<Series> series;
  bool has_whole_x = false;
  bool is_share = false;             // The y axis is in percent.
  std::vector<std::string> x_names;  // If it has any, each x is a place among them.
  std::vector<double> marked_x;      // Places to point out. Close ones share a mark.
  std::vector<Whisker> whiskers;
  bool has_diagonal = false;  // Both axes then have one range.
};

// Points that are not finite are left out. The size of the result is bounded, but for the whiskers.
Html Draw(const LineChart& chart);

// A bar from 0 to `value`, on an axis from `least` to `most`, with a line of `reach` to either
// side.
Html DrawBar(double value, double reach, double least, double most);

}  // namespace oarlock
