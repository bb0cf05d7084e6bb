// Finding a job's columns by name. It reads no file, so a predictor that is given cells links none
// of the formats.
#pragma once

#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "data/formats/layout.h"

namespace oarlock {

// The names of InputColumns; and then, where labels are required, of the labels, the weight,
// data.eval_time and the group.
std::vector<std::string> WantedColumns(const pb::DataConfig& data, Labels labels);

// The position of each of those in a layout that has positions.
using CellsByName = absl::flat_hash_map<std::string, int>;
CellsByName CellsOfWanted(const pb::DataConfig& data, const Layout& layout);

// Part of the message of each failure to find the column.
inline std::string NoColumn(const std::string& name) { return "no column " + Quote(name); }

// Finds each name in constant time. It does not change once it is made.
class ColumnIndex {
 public:
  explicit ColumnIndex(std::vector<std::string> names);

  // The one column with the NameKey of `name`. Otherwise a Mistake whose message goes on from "The
  // file has ".
  StatusOr<int> Find(const std::string& name) const;

 private:
  struct Found {
    int position;
    int count;
  };

  std::vector<std::string> keys_;
  absl::flat_hash_map<std::string, Found> by_key_;
};

inline StatusOr<int> PositionOf(const std::string& name, const std::vector<std::string>& names) {
  return ColumnIndex(names).Find(name);
}

// What the job itself says.
inline Decimal DecimalOf(const pb::DataConfig& data) {
  if (!data.has_decimal()) return Decimal::kUnknown;
  return data.decimal() == "," ? Decimal::kComma : Decimal::kPoint;
}
inline DateOrder DateOrderOf(const pb::DataConfig& data) {
  if (!data.has_date_order()) return DateOrder::kUnknown;
  return data.date_order() == pb::DATE_ORDER_KIND_DAY_FIRST ? DateOrder::kDayFirst
                                                            : DateOrder::kMonthFirst;
}

// Adds to `layout` the job's decimal mark and order of dates, and the positions in rows whose cells
// have these names. It fails as ColumnIndex::Find does.
StatusOr<Layout> PlaceColumns(const std::vector<std::string>& names, const pb::DataConfig& data,
                              Layout layout);

// For a format that reads only the columns it is asked for: a cell for each wanted column and each
// of `others`, in the order of their NameKeys.
StatusOr<Layout> LayoutOfWanted(const pb::DataConfig& data, Labels labels,
                                std::vector<std::string> others = {});

}  // namespace oarlock
