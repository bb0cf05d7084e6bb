// Samples of rows that a test writes as text.
#pragma once

#include <google/protobuf/text_format.h>

#include "insight/encoded_rows.h"
#include "tests/support/check.h"
#include "tests/support/memory_storage.h"

namespace oarlock {

// Of CSV files. The sparse features must come sorted by name.
inline pb::DataConfig CsvRecipe(const std::string& text) {
  pb::DataConfig data;
  if (!google::protobuf::TextFormat::ParseFromString("format: 'csv' " + text, &data))
    throw std::runtime_error("not a data section: " + text);
  return data;
}

inline StatusOr<RowSample> SampleOf(const pb::DataConfig& data,
                                    const std::vector<std::string>& files,
                                    const SampleOptions& options = {}) {
  MemoryStorage storage;
  std::vector<std::string> paths;
  for (const std::string& text : files) {
    paths.push_back(Cat("rows", paths.size(), ".csv"));
    Must(storage.Replace(paths.back(), text));
  }
  return DrawSample(storage, data, paths, options);
}

inline EncodedRows RowsOf(const pb::DataConfig& data, const std::vector<std::string>& files) {
  return Must(EncodedRows::Of(Must(SampleOf(data, files)), {}));
}

}  // namespace oarlock
