#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include "data/features/time_reader.h"
#include "data/formats/columns.h"
#include "data/formats/format.h"

namespace oarlock {

// Reads data.eval_time in the decoded records of one file. Not thread-safe.
class RowClock {
 public:
  // The layout must have labels.
  RowClock(const pb::DataConfig& data, const Layout& layout)
      : cell_(layout.positions.empty() ? kNoCell
                                       : CellsOfWanted(data, layout).at(data.eval_time())),
        from_(data.eval_from()),
        times_(data, layout.date_order),
        reader_(layout.format->NewCellReader(layout)) {}

  // Since 1970. NaN for a row with no time that can be read, which is never one of the latest.
  double SecondsOf(const Record& record) {
    std::optional<absl::Time> time;
    if (reader_->Read(record.text, cells_, CellReader::NoRow).empty())
      times_.Read(cells_.values(cell_), {}, time);
    return time ? times_.PartOf(*time, pb::TIME_PART_UNIX) : NAN;
  }

  bool IsLatest(const Record& record) { return SecondsOf(record) >= from_; }

 private:
  int cell_;
  double from_;
  TimeReader times_;
  std::unique_ptr<CellReader> reader_;
  Cells cells_;
};

}  // namespace oarlock
