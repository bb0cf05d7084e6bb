// The columns that Hive and Spark keep in the names of folders, as in country=US/.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include "base/path.h"
#include "base/text.h"

namespace oarlock {

struct FolderColumn {
  std::string name;
  std::string value;
};

inline std::string WithoutPercentEscapes(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view digits = text.substr(i + 1, 2);
    if (text[i] == '%' && digits.size() == 2 && std::ranges::all_of(digits, absl::ascii_isxdigit)) {
      plain += absl::HexStringToBytes(AbslView(digits));
      i += 2;
    } else {
      plain += text[i];
    }
  }
  return plain;
}

// From the outermost folder in. Of folders with one name, the innermost counts.
inline std::vector<FolderColumn> FolderColumnsOf(const std::string& file) {
  std::vector<FolderColumn> columns;
  std::vector<std::string> folders = absl::StrSplit(NormalPath(file), '/');
  folders.pop_back();
  for (const std::string_view text : folders) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    FolderColumn found = {WithoutPercentEscapes(text.substr(0, equals)),
                          WithoutPercentEscapes(text.substr(equals + 1))};
    if (found.value == "__HIVE_DEFAULT_PARTITION__") found.value.clear();
    std::erase_if(columns, [&](const FolderColumn& outer) {
      return FoldCase(outer.name) == FoldCase(found.name);
    });
    columns.push_back(std::move(found));
  }
  return columns;
}

}  // namespace oarlock
