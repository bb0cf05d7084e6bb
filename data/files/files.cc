#include "data/files/files.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>

#include "base/path.h"
#include "data/files/partitions.h"
#include "data/files/unfinished_writes.h"

namespace oarlock {
namespace {

bool IsHidden(const std::string& name) { return name.starts_with('.') || name.starts_with('_'); }
bool IsGlob(const std::string& entry) { return entry.find_first_of("*?[") != std::string::npos; }

// What Spark, Hadoop and Databricks write beside the data.
bool IsMarker(const std::string& name) {
  const auto starts = {"_SUCCESS", "_committed_", "_started_", "_metadata", "_common_metadata"};
  return std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
}

bool HasLiteralPart(const std::string& pattern) {
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '*' || pattern[i] == '?') continue;
    if (pattern[i] != '[') return true;
    i = pattern.find(']', i + 2);
    if (i == std::string::npos) return true;
  }
  return false;
}

// What `pattern` finds of a name. Unless it spells out the first letter of a hidden one, that is at
// most a file such as `_b.csv`, for a pattern such as `*.csv`.
NameKind Matched(const std::string& pattern, const std::string& name, NameKind kind) {
  if (name.empty() || fnmatch(pattern.c_str(), name.c_str(), 0) != 0) return {};
  if (!IsHidden(name) || pattern[0] == name[0]) return kind;
  return {.is_file = kind.is_file && name[0] == '_' && !IsMarker(name) && HasLiteralPart(pattern)};
}

}  // namespace

Status FileFinder::Forgive(const std::string& folder, Status status) {
  // A pattern may match the folder's name, or some names in it, and not cover all of its files.
  const auto covers = [&](const std::string& each) {
    return Covers(each, folder) && Covers(each, folder + "file");
  };
  if (!absl::IsInvalidArgument(status) || std::ranges::none_of(exclusions_, covers)) return status;
  has_forgiven_ = true;
  return OkStatus();
}

StatusOr<TableView> FileFinder::Contents(const std::string& folder) {
  // Once a folder in S3 is listed, the look for a table's log in it costs no request.
  OARLOCK_ASSIGN(const Listing* listing, folders_.List(folder));
  OARLOCK_ASSIGN(std::optional<TableView> table, tables_.ViewOf(folder));
  if (table) return *std::move(table);
  OARLOCK_TRY(Forgive(folder, CheckIsWhole(folders_, folder)));
  return TableView{.listing = *listing};
}

Status FileFinder::AddFolder(const std::string& folder) {
  std::string real = RealFolder(storage(), folder);
  if (std::ranges::count(enclosing_, real) > 0) {
    return Mistake(Escape(folder), " leads back to ", Escape(real),
                   ", which it lies in; remove the link, or name the files by a glob");
  }
  OARLOCK_ASSIGN(const TableView contents, Contents(folder));
  enclosing_.push_back(std::move(real));
  const absl::Cleanup leave = [&] { enclosing_.pop_back(); };
  for (const auto& [name, kind] : contents.listing) {
    OARLOCK_TRY(IsHidden(name) && contents.root.empty() ? OkStatus()
                                                        : AddMatch(folder + name, kind, {}));
  }
  return OkStatus();
}

Status FileFinder::AddMatch(const std::string& path, NameKind kind, Names rest) {
  // A broken link is listed, so that data.exclude can name it. Reading it is an error.
  if (rest.empty() && (kind.is_file || kind.is_broken_link)) files_.push_back(path);
  const std::string folder = path + "/";
  if (!rest.empty() && kind.is_broken_link)
    return Forgive(folder, Mistake("cannot follow the link ", Escape(path), "; mend or remove it"));
  if (!kind.is_folder) return OkStatus();
  return Forgive(folder, rest.empty() ? AddFolder(folder) : AddMatches(folder, rest));
}

Status FileFinder::AddNamed(const std::string& folder, Names names) {
  const std::string& name = names[0];
  // Among keys, what lies further on shows whether the folders on the way exist.
  NameKind kind{.is_folder = true};
  if (storage().TraitsOf(folder).is_mounted || names.size() == 1) {
    OARLOCK_ASSIGN(kind, folders_.Find(folder, name));
  }
  // Each folder that `*/part-0` looks in may have yet to get that file.
  if (is_past_wildcard_ && names.size() == 1 && !kind.is_folder) {
    OARLOCK_TRY(Contents(folder).status());
  }
  if (kind.is_file && names.size() == 1) {
    OARLOCK_ASSIGN(const std::optional<TableView> table, tables_.ViewOf(folder));
    if (table && !table->listing.contains(name)) {
      return Mistake(Escape(folder + name), " is no part of the latest version of the Delta Lake ",
                     "table ", Escape(table->root), ". Name the table's folder, or put a glob in ",
                     "quotes. To read this file all the same, copy it out of the table");
    }
  }
  return AddMatch(folder + name, kind, names.subspan(1));
}

Status FileFinder::AddMatches(const std::string& folder, Names names) {
  const std::string& name = names[0];
  if (name.empty()) return AddFolder(folder);  // The entry ends in a slash.
  // The listing that a pattern needs also answers the next question, with no further request.
  const bool lists_first = IsGlob(name) && storage().TraitsOf(folder).is_slow;
  OARLOCK_TRY(lists_first ? folders_.List(folder).status() : OkStatus());
  // A name that exists is taken as it is written, even if it looks like a pattern.
  if (!IsGlob(name) || folders_.Find(folder, name).value_or(NameKind()).exists()) {
    OARLOCK_TRY(AddNamed(folder, names));
  } else {
    OARLOCK_ASSIGN(const TableView contents, Contents(folder));
    is_past_wildcard_ = true;
    for (const auto& [found, kind] : contents.listing)
      OARLOCK_TRY(AddMatch(folder + found, Matched(name, found, kind), names.subspan(1)));
  }
  // A doubled slash in a key counts as one, as it does in an entry.
  OARLOCK_ASSIGN(const bool is_doubled, folders_.Shows(folder, ""));
  return is_doubled ? AddMatches(folder + "/", names) : OkStatus();
}

StatusOr<std::vector<std::string>> FileFinder::Expand(const std::string& entry) {
  std::string path = storage().Normalize(entry);
  // The walk starts at the working folder, the root, or the top of a bucket.
  const size_t scheme_size = SchemeOf(path).size();
  if (scheme_size > 0 && path.find('/', scheme_size) == std::string::npos) path += '/';
  const size_t top_size =
      scheme_size > 0 || path.starts_with('/') ? path.find('/', scheme_size) + 1 : 0;
  std::vector<std::string> names = absl::StrSplit(path.substr(top_size), '/', absl::SkipEmpty());
  if (path.ends_with('/')) names.emplace_back();
  files_.clear();
  is_past_wildcard_ = false;
  OARLOCK_TRY(names.empty() ? OkStatus() : AddMatches(path.substr(0, top_size), names));
  if (files_.empty()) {
    if (!storage().TraitsOf(entry).is_slow && storage().IsFolder(entry))
      return Mistake("the folder ", Escape(entry), " holds no data file");
    return Mistake(IsGlob(entry) ? "no file matches " : "there is no file ", Escape(entry));
  }
  std::ranges::sort(files_);
  std::set<std::string> seen;
  std::vector<std::string> files;
  for (std::string& file : files_) {
    if (seen.insert(RealPath(storage(), file)).second) files.push_back(std::move(file));
  }
  return files;
}

bool FileFinder::NamesAnything(const std::string& entry) {
  std::vector<std::string> exclusions = std::exchange(exclusions_, {entry});
  has_forgiven_ = false;
  const bool has_files = Expand(entry).ok();
  exclusions_ = std::move(exclusions);
  return has_files || has_forgiven_;
}

bool NamesAnything(const std::string& entry) { return FileFinder().NamesAnything(entry); }

}  // namespace oarlock
