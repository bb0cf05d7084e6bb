// A table of an exported model, in three files that are mapped into memory.
// docs/internals/exports.md has their layout.
#pragma once

#include <memory>
#include <string>

#include "table/exported_file.h"
#include "table/mapped_file.h"
#include "table/row_source.h"

namespace oarlock {

// Owns the three mappings, and needs no Storage once it is open. Thread-safe. A damaged block fails
// the calls that need it, and the other keys can still be read.
class MappedTable final : public RowSource {
 public:
  // Reads only the files' headers, which must name export `id`; but files that have no block
  // checksums are verified whole. Errors name the table's variable.
  static StatusOr<std::unique_ptr<MappedTable>> Open(Storage& storage, const std::string& dir,
                                                     const std::string& id,
                                                     const pb::ExportedTable& desc);

  int width() const override { return width_; }
  // Verifies each block that it is the first to need.
  Status Read(std::span<const uint64_t> keys, float* rows, uint8_t* found) const override;
  // Verifies all blocks.
  Status Verify() const;
  // Every key, in the order of the rows. Call Verify before reading them.
  std::span<const uint64_t> keys() const { return keys_; }

 private:
  MappedTable() = default;
  Status ReadGroup(std::span<const uint64_t> keys, float* rows, uint8_t* found) const;

  std::string what_;  // For errors.
  int width_ = 0;
  int index_bits_ = 0;
  pb::ExportedTable::Encoding encoding_ = pb::ExportedTable::FP32;
  std::vector<std::unique_ptr<MappedFile>> files_;
  const uint64_t* index_ = nullptr;
  std::span<const uint64_t> keys_;
  const char* values_ = nullptr;
};

// Owns the three open files, and a small buffer for each. Not thread-safe. After a failure it must
// be dropped, and the caller removes the files.
class MappedTableWriter {
 public:
  // `desc` gives the variable, width, rows and encoding. The files' names start with `stem`.
  static StatusOr<MappedTableWriter> Create(Storage& storage, const std::string& dir,
                                            const std::string& id, const std::string& stem,
                                            pb::ExportedTable desc);

  // In the rising order of Mix64(key).
  Status Add(uint64_t key, const float* weights);
  // Syncs the files. kDataLoss if the rows are not as many as was said.
  StatusOr<pb::ExportedTable> Finish();

 private:
  MappedTableWriter() = default;
  Status FillIndex(uint64_t last_bucket);

  pb::ExportedTable desc_;
  std::vector<ExportedFileWriter> files_;
  std::string row_;
  uint64_t rows_ = 0;
  uint64_t buckets_ = 0;
};

}  // namespace oarlock
