// Gathering what a job's report shows. page.h turns it into HTML.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "inference/predictor.h"
#include "insight/assessment.h"
#include "report/job_record.h"

namespace oarlock {

struct ReportOptions {
  std::string job_dir;
  std::vector<std::string> paths;  // With none, the job's own held-out rows.
  SampleOptions sample;            // Its kept columns are those to slice by.
  ImportanceOptions importance;
  PredictorOptions predictor;
  // May refuse the rows of `paths`. The job's own rows have passed the job's checks.
  std::function<Status(const Predictor&, const RowSample&)> check_rows;
};

// What the model does on some rows.
struct Measurement {
  std::string rows_description;
  std::vector<std::string> paths;
  int64_t offered_rows = 0;
  int64_t drawn_rows = 0;
  int64_t model_step = 0;
  bool is_before_latest_rows = false;
  std::vector<std::string> warnings;
  Assessment assessment;
};

struct Report {
  JobRecord job;
  StatusOr<Measurement> measurement;  // An error says why there is none.
};

// What is wrong with the job or its own data becomes part of the report. What is wrong with
// `options` is an error, and so is a storage that is out of reach.
StatusOr<Report> GatherReport(Storage& storage, const ReportOptions& options, ThreadPool& pool);

}  // namespace oarlock
