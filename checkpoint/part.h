// A checkpoint's data files. A part is a header and then sections of fixed-size records; the
// manifest says where each section lies and what its digest is.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "base/storage.h"
#include "proto/checkpoint.pb.h"
#include "table/changes.h"
#include "table/row_layout.h"

namespace oarlock {

// Owns one open part and a buffer. `storage` must outlive it. Not thread-safe. It keeps the first
// error and writes nothing after it. End it with Finish or Discard, or the file stays behind.
class PartWriter {
 public:
  static StatusOr<PartWriter> Create(Storage& storage, const std::string& checkpoint_dir,
                                     const std::string& name, int layer = 0);

  // Each is one section. An empty slice is left out. An error comes from Finish.
  void AddDense(const std::string& variable, std::span<const float> values);
  void AddSlice(const std::string& name, const RowLayout& layout, int tablet, const Slice& slice);

  // As FileWriter::BypassCache.
  void BypassCache(bool on) { file_->BypassCache(on); }

  const Status& status() const { return status_; }

  // kOutOfRange if a float is not finite, so that such a state is never committed. A part that
  // fails is removed, as it may have filled the disk.
  StatusOr<pb::Part> Finish(bool sync = true);
  void Discard();

 private:
  // What is appended to the file at once, but for its end.
  struct alignas(FileWriter::kDirectAlignment) Chunk {
    std::array<char, size_t{1} << 20> bytes;
  };

  PartWriter() = default;
  void AddRecords(const std::string& variable, size_t record_bytes, std::string_view records,
                  pb::Section& section);
  void Refuse(const std::string& variable, std::string_view advice);
  void Append(std::string_view bytes);
  void Flush();

  Storage* storage_ = nullptr;
  std::string path_;
  std::unique_ptr<FileWriter> file_;
  std::unique_ptr<Chunk> chunk_;
  size_t buffered_bytes_ = 0;
  pb::Part part_;
  Status status_;
};

// A kDataLoss error that also carries the part's name, for DamagedPartOf. Annotate would drop that.
Status DamagedPart(const std::string& path, std::string_view why);
// Empty for any other status.
std::string DamagedPartOf(const Status& status);

// Owns one open part and a buffer. Not thread-safe. A part that is missing or has the wrong content
// gives a DamagedPart error. After a failed read, the other sections can still be read.
class PartReader {
 public:
  static StatusOr<PartReader> Open(Storage& storage, const std::string& checkpoint_dir,
                                   const pb::Part& part);

  // Hands over the section's records, many at a time and aligned for floats. The digest is known
  // only at the end, so after an error what was handed over must be dropped.
  Status Read(const pb::Section& section, absl::FunctionRef<Status(std::string_view)> take);
  StatusOr<std::vector<uint64_t>> ReadRemoved(const pb::Section& section);

  const std::string& path() const { return path_; }

 private:
  PartReader() = default;

  std::unique_ptr<FileReader> file_;
  int64_t bytes_ = 0;
  std::string path_;
  std::string buffer_;
};

// Of every parameter and all optimizer state, however the pservers divided them: 32 hex digits.
std::string ModelDigest(const pb::Manifest& manifest);
// Sightings are no rows.
int64_t TableRows(const pb::Manifest& manifest);

}  // namespace oarlock
