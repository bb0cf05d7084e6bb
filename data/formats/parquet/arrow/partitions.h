// The columns that Hive and Spark keep in the names of folders.
#pragma once

#include <arrow/util/uri.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "base/text.h"

namespace oarlock {

struct Partition {
  std::string name;
  std::string value;
};

// From the outermost folder in. Of folders with one name, the innermost counts.
inline std::vector<Partition> PartitionsOf(const std::filesystem::path& file) {
  std::vector<Partition> partitions;
  for (const std::filesystem::path& folder : file.lexically_normal().parent_path()) {
    const std::string_view text = folder.native();
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    Partition found = {arrow::util::UriUnescape(text.substr(0, equals)),
                       arrow::util::UriUnescape(text.substr(equals + 1))};
    if (found.value == "__HIVE_DEFAULT_PARTITION__") found.value.clear();
    std::erase_if(partitions, [&](const Partition& outer) {
      return FoldCase(outer.name) == FoldCase(found.name);
    });
    partitions.push_back(std::move(found));
  }
  return partitions;
}

}  // namespace oarlock
