#include "data/formats/sample.h"

#include <algorithm>

#include "base/random.h"
#include "data/formats/sample_reader.h"

namespace oarlock {
namespace {

// Keeps the rows of the lowest ranks that fit the limits.
class Picker {
 public:
  Picker(SampleReader& reader, Sample& sample, const SampleLimits& limits)
      : reader_(reader), sample_(sample), limits_(limits) {}

  bool Wants(uint64_t rank) const { return rank < bar_; }

  // Parses the record even if it is not wanted, for the names in it.
  void Offer(std::string_view record, uint64_t rank, int64_t run) {
    Picked picked{.rank = rank, .order = tried_++, .run = run};
    if (!reader_.Parse(record, Wants(rank) ? &picked.row : nullptr)) {
      ++bad_;
      NoteMisfit(record);
    } else if (Wants(rank)) {
      picked.bytes = BytesOfValues(picked.row);
      value_bytes_ += picked.bytes;
      heap_.push_back(std::move(picked));
      std::ranges::push_heap(heap_, {}, &Picked::rank);
    }
    while (heap_.size() > 1 && IsOverLimits()) DropHighest();
  }

  bool IsGood(std::string_view record) { return reader_.Parse(record, nullptr); }
  int64_t good_rows() const { return tried_ - bad_; }

  void Finish() {
    std::ranges::sort(heap_, {}, &Picked::order);
    for (Picked& picked : heap_) {
      picked.row.resize(sample_.names.size());
      sample_.rows.push_back(std::move(picked.row));
      sample_.runs.push_back(picked.run);
    }
    sample_.bad_share = static_cast<double>(bad_) / std::max<int64_t>(tried_, 1);
  }

 private:
  struct Picked {
    uint64_t rank;
    int64_t order;
    int64_t run;
    int64_t bytes = 0;
    SampleRow row;
  };

  static int64_t BytesOfValues(const SampleRow& row) {
    constexpr size_t kAllocationBytes = 16;
    size_t bytes = 0;
    for (const SampleCell& cell : row) {
      bytes += cell.capacity() * sizeof(std::string);
      for (const std::string& value : cell) bytes += std::max(value.size(), kAllocationBytes);
    }
    return static_cast<int64_t>(bytes);
  }

  // Each bad row has the same chance to be kept, as a file may be sorted by its label.
  void NoteMisfit(std::string_view record) {
    constexpr size_t kMostMisfits = 200;
    constexpr size_t kMostBytes = 100;
    std::vector<Misfit>& misfits = sample_.misfits;
    const size_t place = misfits.size() < kMostMisfits ? misfits.size() : random_.Below(bad_);
    if (place >= kMostMisfits) return;
    if (place == misfits.size()) misfits.emplace_back();
    const auto cell = [](std::string_view text) {
      text = Trim(text);
      if (text.size() > 1 && text.front() == '"' && text.back() == '"')
        text = text.substr(1, text.size() - 2);
      return std::string(text.substr(0, kMostBytes));
    };
    const Delimiter delimiter = sample_.dialect.delimiter;
    misfits[place] = {cell(delimiter.FirstCellOf(record)), cell(delimiter.LastCellOf(record)),
                      std::string(record.substr(0, kMostBytes))};
  }

  bool IsOverLimits() const {
    const size_t row_bytes = sizeof(Picked) + sample_.names.size() * sizeof(SampleCell);
    return std::ssize(heap_) > limits_.rows ||
           value_bytes_ + static_cast<int64_t>(heap_.size() * row_bytes) > limits_.memory_bytes;
  }

  void DropHighest() {
    std::ranges::pop_heap(heap_, {}, &Picked::rank);
    bar_ = heap_.back().rank;
    value_bytes_ -= heap_.back().bytes;
    heap_.pop_back();
  }

  SampleReader& reader_;
  Sample& sample_;
  SampleLimits limits_;
  std::vector<Picked> heap_;
  uint64_t bar_ = UINT64_MAX;
  int64_t value_bytes_ = 0;
  int64_t tried_ = 0;
  int64_t bad_ = 0;
  Random random_{2};
};

// Gives `visit` each record and its number, until it returns false or `read_bytes` have been read.
template <typename Visit>
Status Walk(SampleReader& reader, int64_t file_bytes, int64_t read_bytes, Sample& sample,
            Visit visit) {
  for (int64_t number = 0; read_bytes > 0; ++number) {
    OARLOCK_ASSIGN(const std::optional<Record> record, reader.Next());
    if (!record) {
      sample.file_rows = number;
      sample.is_counted = true;
      break;
    }
    read_bytes -= std::ssize(record->text) + 1;
    if (!visit(record->text, number)) break;
  }
  if (!sample.is_counted) sample.file_rows = reader.EstimateRows(file_bytes);
  return OkStatus();
}

// Offers the rows of short stretches, one in each equal part of the file, and returns the file's
// rows by their lengths. None if the rows are too long for that.
StatusOr<int64_t> OfferStretches(FileReader& file, int64_t file_bytes, int64_t read_bytes,
                                 Dialect dialect, Picker& picker) {
  constexpr int64_t kStretchBytes = int64_t{32} << 10;
  const int64_t parts = std::max<int64_t>(read_bytes / kStretchBytes, 1);
  const int64_t part_bytes = file_bytes / parts;
  std::string buffer(std::min(kStretchBytes, part_bytes), '\0');
  Random random{1};
  int64_t rows = 0;
  int64_t bytes = 0;
  for (int64_t part = 0; part < parts; ++part) {
    const auto shift = static_cast<int64_t>(random.Below(part_bytes - buffer.size() + 1));
    OARLOCK_ASSIGN(const size_t count, file.ReadAt(part * part_bytes + shift, buffer));
    std::string_view text(buffer.data(), count);
    text.remove_prefix(std::min(text.find('\n'), count));
    RecordCursor cursor(text, dialect, 1, false);
    // The stretch may start in a quoted cell, whose other lines are no bad rows.
    while (const std::optional<Record> record = cursor.Next()) {
      if (picker.IsGood(record->text)) break;
    }
    text = cursor.rest();
    for (; const std::optional<Record> record = cursor.Next(); ++rows) {
      const uint64_t rank = random.Next();
      if (picker.Wants(rank)) picker.Offer(record->text, rank, part);
    }
    bytes += static_cast<int64_t>(text.size() - cursor.rest().size());
  }
  return rows == 0 ? 0 : static_cast<int64_t>(static_cast<double>(rows) * file_bytes / bytes);
}

Status PickAcross(Storage& storage, const std::string& path, const SampleLimits& limits,
                  SampleReader& reader, Sample& sample) {
  OARLOCK_ASSIGN(const FileInfo info, storage.Stat(path));
  Picker picker(reader, sample, limits);
  // Each stretch may cost a seek, so together they get a small part of the bytes.
  if (reader.can_seek() && info.bytes > limits.read_bytes / 4) {
    OARLOCK_ASSIGN(const std::unique_ptr<FileReader> file, storage.Open(path));
    OARLOCK_ASSIGN(sample.file_rows, OfferStretches(*file, info.bytes, limits.read_bytes / 16,
                                                    sample.dialect, picker));
  }
  if (picker.good_rows() == 0) {
    Random random{1};
    const auto offer = [&](std::string_view record, int64_t number) {
      const uint64_t rank = random.Next();
      if (picker.Wants(rank)) picker.Offer(record, rank, number);
      return true;
    };
    OARLOCK_TRY(Walk(reader, info.bytes, limits.read_bytes, sample, offer));
  }
  picker.Finish();
  return OkStatus();
}

}  // namespace

StatusOr<Sample> SampleFile(Storage& storage, const std::string& path, const std::string& format,
                            int64_t most_rows) {
  const SampleLimits limits{.rows = most_rows};
  Sample sample;
  OARLOCK_ASSIGN(SampleReader reader, SampleReader::Open(storage, path, format, sample));
  if (most_rows <= 0) return sample;
  OARLOCK_ASSIGN(const FileInfo info, storage.Stat(path));
  Picker picker(reader, sample, limits);
  const auto offer = [&](std::string_view record, int64_t number) {
    picker.Offer(record, number, 0);
    return picker.good_rows() < most_rows;
  };
  OARLOCK_TRY(Walk(reader, info.bytes, limits.read_bytes, sample, offer));
  picker.Finish();
  return sample;
}

StatusOr<Sample> SampleAcrossFile(Storage& storage, const std::string& path,
                                  const SampleLimits& limits) {
  Sample sample;
  OARLOCK_ASSIGN(SampleReader reader, SampleReader::Open(storage, path, "", sample));
  OARLOCK_TRY(PickAcross(storage, path, limits, reader, sample));
  return sample;
}

StatusOr<Sample> SampleAcrossFile(Storage& storage, const std::string& path, const Layout& layout,
                                  const SampleLimits& limits) {
  Sample sample;
  OARLOCK_ASSIGN(SampleReader reader, SampleReader::Open(storage, path, layout, sample));
  OARLOCK_TRY(PickAcross(storage, path, limits, reader, sample));
  return sample;
}

}  // namespace oarlock
