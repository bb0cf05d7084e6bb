// A sample of all the files that `oarlock init` is given, as one table.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/formats/sample.h"

namespace oarlock {

struct SurveyColumn {
  std::string name;               // In UTF-8. Empty if the header leaves it out.
  std::vector<SampleCell> cells;  // One for each row of the survey.
  bool is_list = false;           // By a file's own means, with no split.
  std::string unusable;           // Why no job can read it, if so.
};

struct SurveyedFile {
  std::string path;
  size_t first_row = 0;
  size_t rows = 0;
  double bad_share = 0;   // Of rows that could not be parsed, and so are not among `rows`.
  int64_t file_rows = 0;  // Perhaps an estimate.
  std::vector<Misfit> misfits;
  // The NameKeys of the columns at the ends of a row; empty where a format has none.
  std::string first_column;
  std::string last_column;
};

struct Survey {
  // Files, folders and globs. They are absolute, as the job file may be saved anywhere.
  std::vector<std::string> train;
  std::vector<std::string> eval;

  const FormatTraits* format = nullptr;
  std::optional<Delimiter> delimiter;  // Only if training could not be trusted to detect it.
  bool is_comma_separated = false;
  bool quoting = true;
  bool has_made_up_names = false;
  std::vector<std::string> declared_columns;  // What data.columns must list.

  std::vector<SurveyColumn> columns;
  std::vector<SurveyedFile> files;
  size_t rows = 0;
  std::vector<int64_t> runs;  // As in Sample, for the rows of training files, which come first.
  int64_t training_rows = 0;  // In all files of `train`; an estimate unless `is_counted`.
  bool is_counted = true;
};

// It has at least one row. Files that cannot be in one job are a Mistake.
StatusOr<Survey> SurveyFiles(Storage& storage, const std::vector<std::string>& arguments);

}  // namespace oarlock
