// What a new job makes of a column that is not its label.
#pragma once

#include <string>
#include <vector>

#include "data/guesses/values.h"
#include "init/survey.h"
#include "metrics/column_statistics.h"

namespace oarlock {

struct ColumnRole {
  enum Kind : uint8_t { kIgnored, kDense, kSparse, kTime };

  const SurveyColumn* column = nullptr;
  Kind kind = kIgnored;
  std::string note;  // What it holds, or why it is ignored.
  std::string warning;
  std::string refusal;  // Why no job can be written, if the column is the cause.

  // As in the job file, and unset where they are empty, false or 1.
  std::string transform;
  size_t size = 1;
  std::string split;
  bool weighted = false;
  bool interact = false;
  bool as_text = false;
  std::string padding;
  std::string share;
  std::vector<std::string> missing;

  TimeReading times;  // Of a column of times. Its features are chosen in init/times.h.

  int64_t keys = 0;              // An estimate, for all training rows.
  std::vector<size_t> bad_rows;  // Of the survey: those that this feature would reject.
  std::optional<double> auc_alone;
};

// The result points into `survey`.
ColumnRole GuessRole(const Survey& survey, const SurveyColumn& column, const Classes& classes,
                     DateOrder order);

}  // namespace oarlock
