#include "data/files/lake_tables.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/ascii.h>

#include "data/files/delta_log.h"

namespace oarlock {
namespace {

constexpr std::string_view kWayOn =
    ". Write the table's current rows to plain Parquet files in another folder, and name that";

Status Refusal(const std::string& folder, std::string_view what) {
  return Mistake(Escape(folder), " is ", what,
                 ". Its files may hold overwritten, deleted or uncommitted rows, and Oarlock does ",
                 "not read the log that tells which", kWayOn);
}

// Such as v3.metadata.json and 00003-UUID.gz.metadata.json.
bool IsIcebergMetadata(const std::string& name) {
  return absl::ascii_isdigit(name[name.starts_with('v') ? 1 : 0]) &&
         (name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz"));
}

}  // namespace

StatusOr<bool> LakeTables::OpenTableAt(const std::string& folder) {
  OARLOCK_ASSIGN(const bool is_hudi, folders_->Shows(folder, ".hoodie"));
  if (is_hudi) return Refusal(folder, "an Apache Hudi table");
  // A Delta table may keep Iceberg's metadata too, for other readers.
  OARLOCK_ASSIGN(const bool is_delta, folders_->Shows(folder, kDeltaLogFolder));
  if (is_delta) {
    StatusOr<std::set<std::string>> files = ReadDeltaLog(folders_->storage(), *folders_, folder);
    if (absl::IsInvalidArgument(files.status())) {
      return Mistake(Escape(folder), " is a Delta Lake table, and ", Message(files.status()),
                     kWayOn);
    }
    OARLOCK_ASSIGN(files_[folder], std::move(files));
    return true;
  }
  OARLOCK_ASSIGN(const bool is_stream, folders_->Shows(folder, "_spark_metadata"));
  if (is_stream) return Refusal(folder, "a table that Spark Structured Streaming writes");
  OARLOCK_ASSIGN(const bool has_metadata, folders_->Shows(folder, "metadata"));
  if (!has_metadata) return false;
  // Any folder may have that name, also one that is closed to this user.
  const StatusOr<const Listing*> metadata = folders_->List(folder + "metadata/");
  if (absl::IsInvalidArgument(metadata.status())) return false;
  OARLOCK_TRY(metadata.status());
  if (std::ranges::any_of(std::views::keys(**metadata), IsIcebergMetadata))
    return Refusal(folder, "an Apache Iceberg table");
  return false;
}

StatusOr<std::string> LakeTables::RootAbove(const std::string& folder) {
  if (folder.empty()) return "";
  if (const auto known = roots_.find(folder); known != roots_.end()) return known->second;
  OARLOCK_ASSIGN(const bool is_root, OpenTableAt(folder));
  OARLOCK_ASSIGN(const std::string root,
                 is_root ? StatusOr<std::string>(folder) : RootAbove(ParentFolder(folder)));
  return roots_[folder] = root;
}

StatusOr<std::optional<TableView>> LakeTables::ViewOf(const std::string& folder) {
  const std::string real = RealFolder(folders_->storage(), folder);
  TableView view;
  OARLOCK_ASSIGN(view.root, RootAbove(real));
  if (view.root.empty()) return std::nullopt;
  const std::string prefix = real.substr(view.root.size());
  const std::set<std::string>& files = files_.at(view.root);
  for (auto file = files.lower_bound(prefix); file != files.end() && file->starts_with(prefix);
       ++file) {
    const size_t slash = file->find('/', prefix.size());
    NameKind& kind = view.listing[file->substr(prefix.size(), slash - prefix.size())];
    (slash == std::string::npos ? kind.is_file : kind.is_folder) = true;
  }
  return view;
}

}  // namespace oarlock
