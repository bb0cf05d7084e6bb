// The two ways to read a file, and their rows in a form that can be compared.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "base/storage.h"
#include "data/batch.h"
#include "data/formats/layout.h"

namespace oarlock {

struct ReadRow {
  int64_t line = 0;
  std::vector<float> labels;
  std::vector<float> dense;
  std::vector<std::vector<uint64_t>> keys;  // Of each sparse feature.
  std::vector<float> values;                // Of the weighted features' keys.
  std::vector<float> weight;
  std::string reason;  // A bad row has only this and its line.

  bool operator==(const ReadRow&) const = default;
};
using ReadRows = std::vector<ReadRow>;

std::ostream& operator<<(std::ostream& out, const ReadRow& row);

// A data section in protobuf's text format.
pb::DataConfig DataOf(const std::string& text);

// As prediction does it.
StatusOr<Batch> StreamBatch(Storage& storage, const std::string& path, const pb::DataConfig& data,
                            Labels labels = Labels::kRequired);

// Both fail with kInternal if a batch's arrays disagree in size.
StatusOr<ReadRows> StreamRows(Storage& storage, const std::string& path, const pb::DataConfig& data,
                              Labels labels = Labels::kRequired);
// As training does it. The spool goes beside the file.
StatusOr<ReadRows> IndexAndReadRows(Storage& storage, const std::string& path,
                                    const pb::DataConfig& data);

}  // namespace oarlock
