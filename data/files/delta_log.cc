#include "data/files/delta_log.h"

#include <algorithm>
#include <map>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "base/any_storage.h"
#include "data/formats/cells.h"
#include "data/formats/parquet/parquet_file.h"

namespace oarlock {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

// The log's files, by the version of the table that they lead to.
struct LogFiles {
  std::map<int64_t, std::string> commits;
  std::map<int64_t, Names> checkpoints;  // Only those that have all their parts.
  int64_t latest = -1;
};

// They are VERSION.json, VERSION.checkpoint.parquet and VERSION.checkpoint.PART.PARTS.parquet.
LogFiles SortLogFiles(const Listing& listing) {
  constexpr size_t kVersionDigits = 20;
  LogFiles log;
  std::map<std::pair<int64_t, size_t>, Names> parts;
  for (const auto& [name, kind] : listing) {
    const Names words = absl::StrSplit(name, '.');
    int64_t version = 0;
    if (words.size() < 2 || words[0].size() != kVersionDigits ||
        !absl::SimpleAtoi(words[0], &version)) {
      continue;
    }
    const bool is_commit = words.size() == 2 && words[1] == "json";
    const bool is_checkpoint = words[1] == "checkpoint";
    if (is_commit || is_checkpoint) log.latest = std::max(log.latest, version);
    if (is_commit) log.commits[version] = name;
    size_t count = 1;
    if (is_checkpoint && words.back() == "parquet" &&
        (words.size() == 3 || (words.size() == 5 && absl::SimpleAtoi(words[3], &count)))) {
      Names& found = parts[{version, count}];
      found.push_back(name);
      if (found.size() == count) log.checkpoints[version] = found;
    }
  }
  return log;
}

// The log spells a path as a URI does.
std::string DecodedPath(std::string_view uri) {
  std::string path;
  for (size_t i = 0; i < uri.size(); ++i) {
    const bool is_code = uri[i] == '%' && i + 2 < uri.size() && absl::ascii_isxdigit(uri[i + 1]) &&
                         absl::ascii_isxdigit(uri[i + 2]);
    path += is_code ? static_cast<char>(std::stoi(std::string(uri.substr(i + 1, 2)), nullptr, 16))
                    : uri[i];
    if (is_code) i += 2;
  }
  return path;
}

// The table as the part of the log that was read leaves it.
class Snapshot {
 public:
  Status AddCheckpoint(Storage& storage, const std::string& path) {
    enum Cell : uint8_t { kPath, kDeletions, kSchema, kVersion, kFeatures, kSidecar };
    const Names wanted = {"add.path",
                          "add.deletionVector.storageType",
                          "metaData.schemaString",
                          "protocol.minReaderVersion",
                          "protocol.readerFeatures",
                          "sidecar.path"};
    OARLOCK_ASSIGN(const auto file, ParquetFile::Open(storage, path));
    std::vector<int> columns;
    std::map<size_t, size_t> cell_of;  // Older writers lack the newer columns.
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto found = std::ranges::find(file->columns(), wanted[i], &ParquetColumn::name);
      if (found == file->columns().end()) continue;
      cell_of[i] = columns.size();
      columns.push_back(static_cast<int>(found - file->columns().begin()));
    }
    if (!cell_of.contains(kPath)) return Damaged(path);
    OARLOCK_ASSIGN(const auto rows, file->Read(columns));
    for (Cells cells;;) {
      OARLOCK_ASSIGN(const std::optional<Record> row, rows->Next());
      if (!row) return OkStatus();
      if (!packed::Unpack(row->text, cells) || cells.size() != columns.size()) return Damaged(path);
      const auto values = [&](Cell cell) {
        Names texts;
        if (!cell_of.contains(cell)) return texts;
        for (const std::string_view text : cells.values(cell_of[cell])) {
          if (!text.empty()) texts.emplace_back(text);
        }
        return texts;
      };
      for (const std::string& added : values(kPath))
        has_deletions_[DecodedPath(added)] = !values(kDeletions).empty();
      for (const std::string& schema : values(kSchema)) schema_ = schema;
      for (const std::string& version : values(kVersion)) {
        if (!absl::SimpleAtoi(version, &reader_version_)) return Damaged(path);
        reader_features_ = values(kFeatures);
      }
      if (!values(kSidecar).empty()) return Unsupported("v2Checkpoint");
    }
  }

  Status AddCommit(Storage& storage, const std::string& path) try {
    const StatusOr<std::string> text = storage.ReadAll(path);
    if (!text.ok()) return UnreadableFile(text.status());
    if (text->empty()) return Damaged(path);
    // A file whose deletions change is removed and added in one commit, in either order.
    std::map<std::string, bool> added;
    for (const auto line : absl::StrSplit(*text, '\n', absl::SkipWhitespace())) {
      Json action = Json::parse(line.begin(), line.end());
      if (Json& add = action["add"]; !add.is_null())
        added[DecodedPath(add["path"].get<std::string>())] = !add["deletionVector"].is_null();
      if (Json& remove = action["remove"]; !remove.is_null())
        has_deletions_.erase(DecodedPath(remove["path"].get<std::string>()));
      if (Json& metadata = action["metaData"]; !metadata.is_null())
        schema_ = metadata.value("schemaString", "");
      if (Json& protocol = action["protocol"]; !protocol.is_null()) {
        reader_version_ = protocol["minReaderVersion"].get<int>();
        const Json& features = protocol["readerFeatures"];
        reader_features_ = features.is_null() ? Names() : features.get<Names>();
      }
    }
    for (const auto& [file, has_deletions] : added) has_deletions_[file] = has_deletions;
    return OkStatus();
  } catch (const Json::exception&) {
    return Damaged(path);
  }

  StatusOr<std::set<std::string>> Files() const {
    constexpr int kLatestReaderVersion = 3;
    // A table may declare the first two without using them. The others leave the rows as they are.
    static const std::set<std::string> known = {"columnMapping", "deletionVectors", "timestampNtz",
                                                "vacuumProtocolCheck", "variantType"};
    if (reader_version_ > kLatestReaderVersion)
      return Mistake("it needs a reader of version ", reader_version_);
    for (const std::string& feature : reader_features_) {
      if (!known.contains(feature)) return Unsupported(feature);
    }
    if (schema_.find("delta.columnMapping.physicalName") != std::string::npos)
      return Unsupported("columnMapping");
    std::set<std::string> files;
    for (const auto& [file, has_deletions] : has_deletions_) {
      if (has_deletions) return Unsupported("deletionVectors");
      if (file.starts_with('/') || file.find(":/") != std::string::npos ||
          Cat("/", file).find("/../") != std::string::npos) {
        return Mistake("its log names a file by a path outside its folder, ", Quote(file));
      }
      files.insert(file);
    }
    return files;
  }

 private:
  static Status Damaged(const std::string& path) {
    return Mistake("its log is damaged at ", Escape(path));
  }
  static Status Unsupported(const std::string& feature) {
    return Mistake("it uses the feature ", Quote(feature), ", which Oarlock does not read");
  }

  std::map<std::string, bool> has_deletions_;  // Of each file of the table.
  std::string schema_;
  int reader_version_ = 1;
  Names reader_features_;
};

}  // namespace

StatusOr<std::set<std::string>> ReadDeltaLog(Storage& storage, Folders& folders,
                                             const std::string& root) {
  const std::string folder = Cat(root, kDeltaLogFolder, "/");
  OARLOCK_ASSIGN(const Listing* listing, folders.List(folder));
  const LogFiles log = SortLogFiles(*listing);
  if (log.latest < 0) return Mistake("its log has no commit");
  Snapshot snapshot;
  int64_t version = -1;
  if (!log.checkpoints.empty()) {
    version = log.checkpoints.rbegin()->first;
    for (const std::string& part : log.checkpoints.rbegin()->second) {
      OARLOCK_TRY(snapshot.AddCheckpoint(storage, folder + part));
    }
  }
  while (version < log.latest) {
    const auto commit = log.commits.find(++version);
    if (commit == log.commits.end()) {
      return Mistake("its log lacks the commit of version ", version,
                     ", and has no later checkpoint that Oarlock reads");
    }
    OARLOCK_TRY(snapshot.AddCommit(storage, folder + commit->second));
  }
  return snapshot.Files();
}

}  // namespace oarlock
