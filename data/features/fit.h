// Fitting means, standard deviations and bucket boundaries. The result depends on the rows and
// their files, but not on the files' formats or on who measured them.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/status.h"
#include "proto/data.pb.h"
#include "proto/job.pb.h"

namespace oarlock {

using Statistics = google::protobuf::RepeatedPtrField<pb::NumberStatistics>;

// Whether data.eval_from is still to be found. That takes a pass of its own, before any other
// statistic, in which a row's one number is its time.
inline bool NeedsTimeSplit(const pb::DataConfig& data) {
  return data.has_eval_time() && !data.has_eval_from();
}
bool NeedsFitting(const pb::DataConfig& data);

// Gives `data` what `saved` fitted for the features that it leaves to be fitted.
void TakeFitted(const pb::DataConfig& saved, pb::DataConfig& data);

// The numbers of a row are those of RowEncoder::unfitted. It keeps no reference to `data`. Not
// thread-safe.
class Fitter {
 public:
  explicit Fitter(const pb::DataConfig& data);

  void AddRow(int32_t file, int64_t row, std::span<const double> numbers);
  // Of all rows that were added, for AddFile.
  Statistics Measured();
  // The most that those take in a message.
  size_t MostMeasuredBytes() const;

  // Files may come in any order. False if the statistics do not fit.
  bool AddFile(int32_t file, const Statistics& statistics);
  Status Fill(pb::DataConfig& data);

 private:
  struct Moments {
    int64_t count = 0;
    double mean = 0;
    double squares = 0;

    void Add(const Moments& other);
  };
  // Each number gets a random rank, and those of the least ranks are kept.
  struct Sample {
    std::vector<std::pair<uint64_t, double>> ranked;
    uint64_t bar = UINT64_MAX;

    void Add(uint64_t rank, double number);
    void Trim();
    std::vector<double> Sorted();
    std::vector<double> Quantiles(int buckets);
    // The number from which on about this share of them lies. None if all are equal.
    std::optional<double> StartOfTop(double share);
  };

  std::vector<Moments> moments_;
  std::vector<Sample> samples_;
  std::map<int32_t, std::vector<Moments>> files_;
};

}  // namespace oarlock
