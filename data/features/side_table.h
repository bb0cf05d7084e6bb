// A side table, as a model stores it. docs/internals/exports.md describes the format.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "base/storage.h"
#include "proto/job.pb.h"

namespace oarlock {

// A row is the cells of a join's `take`, packed as data/formats/cells.h says. A key is canonical.
// It owns its bytes, and does not change once it is made.
class SideTable {
 public:
  static constexpr size_t kMostBytes = size_t{1} << 30;

  // Adds a row to `rows`, from which Of makes a table.
  static void AppendRow(std::string_view key, std::string_view row, std::string& rows);
  // No key may come twice.
  static std::shared_ptr<const SideTable> Of(std::string_view rows);
  // kDataLoss unless the file is whole, and is the table that `join` names by its digest.
  static StatusOr<std::shared_ptr<const SideTable>> Read(Storage& storage, const std::string& path,
                                                         const pb::Join& join);

  SideTable(const SideTable&) = delete;

  // The content of its file.
  const std::string& bytes() const { return bytes_; }
  const std::string& digest() const { return digest_; }
  size_t rows() const { return by_key_.size(); }

  std::optional<std::string_view> Find(std::string_view key) const {
    const auto found = by_key_.find(AbslView(key));
    return found == by_key_.end() ? std::nullopt : std::optional(found->second);
  }
  void ForEach(absl::FunctionRef<void(std::string_view key, std::string_view row)> visit) const;

 private:
  explicit SideTable(std::string bytes);

  std::string bytes_;
  std::string digest_;
  absl::flat_hash_map<absl::string_view, std::string_view> by_key_;
};

// One for each of a data section's joins.
struct SideTables : std::vector<std::shared_ptr<const SideTable>> {
  // `paths` has a file for each join. A table that `known` has too is not read again.
  static StatusOr<SideTables> Read(Storage& storage, const pb::DataConfig& data,
                                   const std::vector<std::string>& paths,
                                   const SideTables& known = {});
};

}  // namespace oarlock
