#include "table/mapped_table.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/hash.h"
#include "base/random.h"
#include "base/sealed.h"
#include "base/simd.h"
#include "framework/limits.h"
#include "table/row_encoding.h"

namespace oarlock {
namespace {

constexpr Format kTableFormat{"OARLROWS", 1};
constexpr size_t kHeaderBytes = 64;
constexpr int kMostIndexBits = 40;
constexpr size_t kGroup = 32;  // The keys that are looked up together.
enum : uint8_t { kIndex, kKeys, kValues };

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// It ties the file to its export and its place there.
std::string HeaderOf(const std::string& id, const std::string& name) {
  std::string header = Cat(kTableFormat.Header(), BytesOf(Hash64(name, Hash64(id))));
  header.resize(kHeaderBytes);
  return header;
}

uint64_t BucketOf(uint64_t key, int bits) { return Mix64(key) >> (64 - bits); }

StatusOr<std::unique_ptr<MappedFile>> Map(Storage& storage, const std::string& dir,
                                          const std::string& id, const pb::ExportedFile& desc,
                                          uint64_t content_bytes) {
  OARLOCK_ASSIGN(auto file, MappedFile::Open(storage, dir, desc, kHeaderBytes + content_bytes));
  // The header goes before any checksum, as it tells more.
  OARLOCK_ASSIGN(const std::string header, file->Peek(kHeaderBytes));
  OARLOCK_TRY(Annotate(kTableFormat.CheckHeader(header), file->path()));
  if (header != HeaderOf(id, desc.name())) {
    return Error(StatusCode::kDataLoss, file->path(), " belongs to another export or table");
  }
  OARLOCK_TRY(desc.block_checksums().empty() ? file->VerifyAll() : OkStatus());
  return file;
}

}  // namespace

StatusOr<std::unique_ptr<MappedTable>> MappedTable::Open(Storage& storage, const std::string& dir,
                                                         const std::string& id,
                                                         const pb::ExportedTable& desc) {
  const std::string what = Cat("variable ", Quote(desc.variable()));
  if (desc.width() < 1 || desc.rows() < 0 || desc.rows() > kMostElements * 1024 / desc.width() ||
      desc.index_bits() < 1 || desc.index_bits() > kMostIndexBits ||
      !pb::ExportedTable::Encoding_IsValid(desc.encoding())) {
    return Error(StatusCode::kDataLoss, what,
                 ": the manifest gives it a size or encoding that cannot be");
  }
  std::unique_ptr<MappedTable> table(new MappedTable);
  table->what_ = what;
  table->width_ = desc.width();
  table->index_bits_ = desc.index_bits();
  table->encoding_ = desc.encoding();
  const uint64_t rows = desc.rows();
  for (const auto& [file, bytes] :
       {std::pair{&desc.index(), ((uint64_t{1} << desc.index_bits()) + 1) * sizeof(uint64_t)},
        {&desc.keys(), rows * sizeof(uint64_t)},
        {&desc.values(), rows * EncodedBytes(desc.encoding(), desc.width())}}) {
    StatusOr<std::unique_ptr<MappedFile>> mapped = Map(storage, dir, id, *file, bytes);
    OARLOCK_TRY(Annotate(mapped.status(), what));
    table->files_.push_back(*std::move(mapped));
  }
  const auto content = [&](int file) { return table->files_[file]->data() + kHeaderBytes; };
  table->index_ = reinterpret_cast<const uint64_t*>(content(kIndex));
  table->keys_ = {reinterpret_cast<const uint64_t*>(content(kKeys)), rows};
  table->values_ = content(kValues);
  return table;
}

Status MappedTable::Read(std::span<const uint64_t> keys, float* rows, uint8_t* found) const {
  std::array<uint8_t, kGroup> unwanted;
  for (size_t first = 0; first < keys.size(); first += kGroup) {
    const Status status =
        ReadGroup(keys.subspan(first, std::min(kGroup, keys.size() - first)), rows + first * width_,
                  found != nullptr ? found + first : unwanted.data());
    if (!status.ok()) return Annotate(status, what_);
  }
  return OkStatus();
}

// Each stage asks for the memory that the next one needs, for all the keys.
Status MappedTable::ReadGroup(std::span<const uint64_t> keys, float* rows, uint8_t* found) const {
  const size_t width = width_;
  const size_t row_bytes = EncodedBytes(encoding_, width);
  const MappedFile& index_file = *files_[kIndex];
  const MappedFile& keys_file = *files_[kKeys];
  const MappedFile& values_file = *files_[kValues];
  std::array<const uint64_t*, kGroup> buckets;
  std::array<const char*, kGroup> values;
  for (size_t i = 0; i < keys.size(); ++i) {
    __builtin_prefetch(buckets[i] = index_ + BucketOf(keys[i], index_bits_));
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    OARLOCK_TRY(index_file.Verify(buckets[i], 2 * sizeof(uint64_t)));
    __builtin_prefetch(keys_.data() + std::min<uint64_t>(buckets[i][0], keys_.size()));
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    // Checksums do not vouch for an index that another program wrote.
    const uint64_t end = std::min<uint64_t>(buckets[i][1], keys_.size());
    uint64_t row = buckets[i][0];
    if (row < end) {
      OARLOCK_TRY(keys_file.Verify(&keys_[row], (end - row) * sizeof(uint64_t)));
    }
    while (row < end && keys_[row] != keys[i]) ++row;
    values[i] = row < end ? values_ + row * row_bytes : nullptr;
    if (values[i] != nullptr) simd::Prefetch(values[i], row_bytes);
  }
  for (size_t i = 0; i < keys.size(); ++i, rows += width) {
    found[i] = values[i] != nullptr ? 1 : 0;
    if (values[i] != nullptr) {
      OARLOCK_TRY(values_file.Verify(values[i], row_bytes));
      DecodeRow(encoding_, values[i], width, rows);
    } else {
      std::fill_n(rows, width, 0.0F);
    }
  }
  return OkStatus();
}

Status MappedTable::Verify() const {
  for (const auto& file : files_) OARLOCK_TRY(Annotate(file->VerifyAll(), what_));
  return OkStatus();
}

StatusOr<MappedTableWriter> MappedTableWriter::Create(Storage& storage, const std::string& dir,
                                                      const std::string& id,
                                                      const std::string& stem,
                                                      pb::ExportedTable desc) {
  MappedTableWriter writer;
  // A bucket has two to four keys, on average.
  desc.set_index_bits(std::max<int>(std::bit_width(static_cast<uint64_t>(desc.rows()) / 4), 1));
  writer.row_.resize(EncodedBytes(desc.encoding(), desc.width()));
  writer.desc_ = std::move(desc);
  for (const char* ending : {".index", ".keys", ".values"}) {
    OARLOCK_ASSIGN(writer.files_.emplace_back(),
                   ExportedFileWriter::Create(storage, dir, stem + ending));
    OARLOCK_TRY(writer.files_.back().Append(HeaderOf(id, stem + ending)));
  }
  return writer;
}

Status MappedTableWriter::FillIndex(uint64_t last_bucket) {
  for (; buckets_ <= last_bucket; ++buckets_) {
    OARLOCK_TRY(files_[kIndex].Append(BytesOf(rows_)));
  }
  return OkStatus();
}

Status MappedTableWriter::Add(uint64_t key, const float* weights) {
  OARLOCK_TRY(FillIndex(BucketOf(key, desc_.index_bits())));
  ++rows_;
  OARLOCK_TRY(EncodeRow(desc_.encoding(), weights, desc_.width(), row_.data()));
  OARLOCK_TRY(files_[kKeys].Append(BytesOf(key)));
  return files_[kValues].Append(row_);
}

StatusOr<pb::ExportedTable> MappedTableWriter::Finish() {
  if (std::cmp_not_equal(rows_, desc_.rows())) {
    return Error(StatusCode::kDataLoss, "it should have ", Count(desc_.rows(), "row"), ", but has ",
                 rows_);
  }
  OARLOCK_TRY(FillIndex(uint64_t{1} << desc_.index_bits()));
  OARLOCK_ASSIGN(*desc_.mutable_index(), files_[kIndex].Finish());
  OARLOCK_ASSIGN(*desc_.mutable_keys(), files_[kKeys].Finish());
  OARLOCK_ASSIGN(*desc_.mutable_values(), files_[kValues].Finish());
  return desc_;
}

}  // namespace oarlock
