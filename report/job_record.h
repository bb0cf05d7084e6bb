// What a job's folder says of the job. Any of its files may be missing or damaged, or be written
// while they are read.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "base/storage.h"
#include "report/chart.h"

namespace oarlock {

using Curves = std::map<std::string, std::vector<Point>>;  // By name.

struct PartitionRecord {
  std::string name;
  std::optional<double> rows;
  std::vector<std::string> warnings;
};

struct JobRecord {
  std::string dir;
  std::string state;  // As `oarlock status` has it.
  int64_t step = 0;
  int64_t rows_trained = 0;
  nlohmann::ordered_json summary = nlohmann::ordered_json::object();  // Empty if there is none.
  std::vector<std::string> warnings;
  std::string settings;  // The text of job.used.yaml.

  // Over the steps. An evaluation's figures are the first label's.
  std::vector<Point> training_loss;
  Curves evaluations;

  // The curves are over the places in `partitions`.
  std::vector<PartitionRecord> partitions;
  Curves partition_figures;
  Curves missing_rates;  // By feature, as is the next.
  Curves new_key_rates;
};

// It asks a running job's master for the job's state. A folder with no job is a Mistake.
StatusOr<JobRecord> ReadJobRecord(Storage& storage, const std::string& job_dir);

// For JSON that may hold anything. A member that is missing, or of another type, is null or empty.
const nlohmann::ordered_json& MemberAt(const nlohmann::ordered_json& json, const std::string& key);
std::optional<double> NumberAt(const nlohmann::ordered_json& json, const std::string& key);
std::string TextAt(const nlohmann::ordered_json& json, const std::string& key);

}  // namespace oarlock
