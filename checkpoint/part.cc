#include "checkpoint/part.h"

#include <algorithm>

#include <absl/strings/cord.h>

#include "base/hash.h"
#include "base/sealed.h"
#include "base/simd.h"

namespace oarlock {
namespace {

constexpr Format kPartFormat = {"OARLPART", 1};
constexpr const char* kPartPayload = "oarlock/damaged-part";
constexpr int64_t kChunkBytes = int64_t{1} << 20;

std::string PartPath(const std::string& checkpoint_dir, const std::string& name) {
  return Cat(checkpoint_dir, "/parts/", name);
}

template <typename T>
std::string_view BytesOf(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

template <typename... Parts>
Status Damaged(const std::string& path, const Parts&... why) {
  return DamagedPart(path, Cat("is damaged: ", why...));
}

}  // namespace

Status DamagedPart(const std::string& path, std::string_view why) {
  Status status = Error(StatusCode::kDataLoss, "the checkpoint part ", path, " ", why);
  status.SetPayload(kPartPayload, absl::Cord(path.substr(path.rfind('/') + 1)));
  return status;
}

std::string DamagedPartOf(const Status& status) {
  return std::string(status.GetPayload(kPartPayload).value_or(absl::Cord()));
}

StatusOr<PartWriter> PartWriter::Create(Storage& storage, const std::string& checkpoint_dir,
                                        const std::string& name, int layer) {
  PartWriter writer;
  writer.storage_ = &storage;
  writer.path_ = PartPath(checkpoint_dir, name);
  OARLOCK_ASSIGN(writer.file_, storage.Write(writer.path_, 0));
  writer.part_.set_layer(layer);
  writer.part_.set_name(name);
  writer.chunk_ = std::make_unique_for_overwrite<Chunk>();
  writer.Append(kPartFormat.Header());
  return writer;
}

void PartWriter::AddDense(const std::string& variable, std::span<const float> values) {
  if (!simd::AllFinite(values.data(), values.size())) Refuse(variable, "");
  AddRecords(variable, values.size_bytes(), BytesOf(values), *part_.add_dense());
}

void PartWriter::AddSlice(const std::string& name, const RowLayout& layout, int tablet,
                          const Slice& slice) {
  if (slice.records.empty() && slice.removed.empty()) return;
  for (size_t offset = 0; offset < slice.records.size(); offset += layout.record_bytes()) {
    if (layout.IsFinite(&slice.records[offset])) continue;
    Refuse(name, layout.format() == WeightFormat::kFp16 ? ", as fp16 ends at 65,504" : "");
    break;
  }
  pb::Section& section = *part_.add_tables();
  section.set_tablet(tablet);
  section.set_sightings(layout.width() == 0);
  section.set_replaced_records(slice.replaced.records);
  section.set_replaced_low(slice.replaced.low);
  section.set_replaced_high(slice.replaced.high);
  AddRecords(name, layout.record_bytes(), slice.records, section);
  if (slice.removed.empty()) return;
  const std::string_view removed = BytesOf(std::span(slice.removed));
  section.set_removed_keys(std::ssize(slice.removed));
  section.set_removed_checksum(Hash64(removed));
  Append(removed);
}

void PartWriter::Refuse(const std::string& variable, std::string_view advice) {
  status_.Update(Error(StatusCode::kOutOfRange, "parameter ", Quote(variable),
                       " is no longer finite, so it was not saved; lower the learning rate",
                       advice));
}

void PartWriter::AddRecords(const std::string& variable, size_t record_bytes,
                            std::string_view records, pb::Section& section) {
  const uint64_t seed = Hash64(variable);
  Digest digest;
  int64_t count = 0;
  for (size_t offset = 0; offset < records.size(); offset += record_bytes, ++count)
    digest.Add({records.data() + offset, record_bytes}, seed);
  section.set_records(count);
  section.set_variable(variable);
  section.set_offset(part_.bytes());
  section.set_record_bytes(static_cast<int64_t>(record_bytes));
  section.set_digest_low(digest.low);
  section.set_digest_high(digest.high);
  Append(records);
}

void PartWriter::Append(std::string_view bytes) {
  part_.set_bytes(part_.bytes() + std::ssize(bytes));
  while (!bytes.empty()) {
    const std::span room = std::span(chunk_->bytes).subspan(buffered_bytes_);
    const size_t copied = bytes.copy(room.data(), room.size());
    bytes.remove_prefix(copied);
    buffered_bytes_ += copied;
    if (copied == room.size()) Flush();
  }
}

void PartWriter::Flush() {
  if (status_.ok()) status_ = file_->Append({chunk_->bytes.data(), buffered_bytes_});
  buffered_bytes_ = 0;
}

StatusOr<pb::Part> PartWriter::Finish(bool sync) {
  Flush();
  if (sync && status_.ok()) status_ = file_->Sync();
  if (status_.ok()) return part_;
  Discard();
  return status_;
}

void PartWriter::Discard() {
  file_.reset();
  storage_->Remove(path_).IgnoreError();
}

StatusOr<PartReader> PartReader::Open(Storage& storage, const std::string& checkpoint_dir,
                                      const pb::Part& part) {
  PartReader reader;
  reader.path_ = PartPath(checkpoint_dir, part.name());
  const StatusOr<FileInfo> info = storage.Stat(reader.path_);
  if (absl::IsNotFound(info.status())) {
    return DamagedPart(reader.path_, "is missing");
  }
  OARLOCK_TRY(info.status());
  if (info->bytes != part.bytes()) {
    return Damaged(reader.path_, "it has ", info->bytes, " bytes, not ", part.bytes());
  }
  reader.bytes_ = part.bytes();
  OARLOCK_ASSIGN(reader.file_, storage.Open(reader.path_));
  std::string header(Format::kHeaderBytes, '\0');
  OARLOCK_TRY(reader.file_->ReadAt(0, header).status());
  const Status known = kPartFormat.CheckHeader(header);
  if (!known.ok()) return Damaged(reader.path_, Message(known));
  return reader;
}

Status PartReader::Read(const pb::Section& section,
                        absl::FunctionRef<Status(std::string_view)> take) {
  const int64_t size = section.record_bytes();
  if (size <= 0) return Damaged(path_, "a section has records of no size");
  const uint64_t seed = Hash64(section.variable());
  Digest digest;
  for (int64_t done = 0; done < section.records();) {
    const int64_t records =
        std::min(section.records() - done, std::max<int64_t>(kChunkBytes / size, 1));
    buffer_.resize(records * size);
    const StatusOr<size_t> count = file_->ReadAt(section.offset() + done * size, buffer_);
    if (!count.ok()) return Damaged(path_, Message(count.status()));
    if (*count < buffer_.size()) return Damaged(path_, "it ends early");
    for (int64_t i = 0; i < records; ++i) {
      digest.Add(std::string_view(buffer_).substr(i * size, size), seed);
    }
    OARLOCK_TRY(take(buffer_));
    done += records;
  }
  if (digest == Digest{section.digest_low(), section.digest_high()}) return OkStatus();
  return Damaged(path_, "the checksum of ", Quote(section.variable()), " at byte ",
                 section.offset(), " does not match");
}

StatusOr<std::vector<uint64_t>> PartReader::ReadRemoved(const pb::Section& section) {
  if (section.removed_keys() == 0) return std::vector<uint64_t>();
  const int64_t offset = section.offset() + section.records() * section.record_bytes();
  if (section.removed_keys() < 0 || section.removed_keys() > (bytes_ - offset) / 8)
    return Damaged(path_, "it ends early");
  std::vector<uint64_t> keys(section.removed_keys());
  const std::span bytes(reinterpret_cast<char*>(keys.data()), keys.size() * sizeof(uint64_t));
  const StatusOr<size_t> count = file_->ReadAt(offset, bytes);
  if (!count.ok()) return Damaged(path_, Message(count.status()));
  if (Hash64({bytes.data(), *count}) == section.removed_checksum()) return keys;
  return Damaged(path_, "the checksum of the keys removed from ", Quote(section.variable()),
                 " at byte ", offset, " does not match");
}

std::string ModelDigest(const pb::Manifest& manifest) {
  Digest total;
  for (const pb::Part& part : manifest.parts()) {
    for (const auto* sections : {&part.dense(), &part.tables()}) {
      for (const pb::Section& section : *sections) {
        total.low += section.digest_low() - section.replaced_low();
        total.high += section.digest_high() - section.replaced_high();
      }
    }
  }
  return Cat(absl::Hex(total.high, absl::kZeroPad16), absl::Hex(total.low, absl::kZeroPad16));
}

int64_t TableRows(const pb::Manifest& manifest) {
  int64_t rows = 0;
  for (const pb::Part& part : manifest.parts()) {
    for (const pb::Section& section : part.tables()) {
      if (!section.sightings()) rows += section.records() - section.replaced_records();
    }
  }
  return rows;
}

}  // namespace oarlock
