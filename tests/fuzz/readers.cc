#include "tests/fuzz/readers.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "data/formats/format_table.h"
#include "data/formats/tfrecord/frames.h"
#include "tests/fuzz/streams.h"
#include "tests/fuzz/values.h"
#include "tests/support/memory_storage.h"
#include "tests/support/random_files.h"
#include "tests/support/saving.h"

namespace oarlock::fuzz {
namespace {

// The bits of an input's first byte. The two above these pick an encoding.
enum Setting : uint8_t {
  kEveryFeature = 1,
  kGivenColumns = 2,
  kDecimalComma = 4,
  kNoQuoting = 8,
  kOtherFormat = 16,  // For csv, criteo. For tfrecord, frames as they are.
  kUnfitted = 32
};

// In the form that loading gives, on the columns of WrittenData.
constexpr const char* kEveryFeatureText = R"(
    label: 'id' positive: ['1', 'a'] weight: 'n'
    dense {name: 'standard' column: 'n' transform: TRANSFORM_STANDARDIZE mean: 1 stddev: 2}
    dense {name: 'vector' column: 'n' transform: TRANSFORM_NONE size: 2}
    sparse {name: 'first' column: 'tags' split: 'x' max_length: 2 keep: KEEP_FIRST share: 'id'}
    sparse {name: 'id*tags' cross: ['id', 'tags'] split: '/'}
    sparse {name: 'last' column: 'tags' split: '/ ' max_length: 2 weighted: true}
    sparse {name: 'range' column: 'n' boundaries: [0, 10]}
    sparse {name: 'raw' column: 'id' raw: true})";

pb::DataConfig DataFor(const std::string& format, uint8_t settings) {
  pb::DataConfig data = WrittenData(format);
  const bool has_names = data.label(0) == "y";
  if (has_names && (settings & kEveryFeature) != 0) data.MergeFrom(DataOf(kEveryFeatureText));
  if (has_names && (settings & kGivenColumns) != 0) {
    data.MergeFrom(DataOf("columns: ['y', 'n', 'id', 'tags']"));
  }
  if (has_names && (settings & kUnfitted) != 0) {
    data.MergeFrom(DataOf("sparse {name: 'unfitted' column: 'n' buckets: 4}"));
  }
  std::ranges::sort(*data.mutable_sparse(), {}, [](const auto& feature) { return feature.name(); });
  if ((settings & kDecimalComma) != 0) data.set_decimal(",");
  data.set_quoting((settings & kNoQuoting) == 0);
  data.set_encoding(std::array{"auto", "utf-8", "latin-1", "bytes"}[settings >> 6]);
  return data;
}

// Mends lengths and checksums, so that changes reach the records.
std::string Reframed(std::string_view bytes) {
  std::string frames;
  while (bytes.size() >= kTfHeaderBytes) {
    uint64_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof(length));
    const std::string_view record = bytes.substr(kTfHeaderBytes, length);
    frames += FrameOfRecord(record);
    bytes.remove_prefix(std::min(bytes.size(), kTfHeaderBytes + record.size() + kTfTrailerBytes));
  }
  return frames;
}

Status CheckRows(const ReadRows& rows) {
  int64_t last_line = 0;
  for (const ReadRow& row : rows) {
    if (row.line <= last_line) return Broken("line numbers do not rise");
    last_line = row.line;
    OARLOCK_TRY(CheckIsText(row.reason));
    if (row.reason.find_first_of("=+-@\"") == 0) return Broken("a reason looks like a formula");
    for (const auto* numbers : {&row.dense, &row.values, &row.weight}) {
      if (!std::ranges::all_of(*numbers, [](float x) { return std::isfinite(x); })) {
        return Broken(Cat("line ", row.line, " has a number that is not finite"));
      }
    }
    if (!std::ranges::all_of(row.labels, [](float y) { return y == 0 || y == 1; }) ||
        !std::ranges::all_of(row.weight, [](float weight) { return weight >= 0; })) {
      return Broken(Cat("line ", row.line, " has a wrong label or weight"));
    }
  }
  return OkStatus();
}

Status Check(const StatusOr<ReadRows>& rows) {
  return rows.ok() ? CheckRows(*rows) : CheckRefusal(rows.status());
}

StatusOr<int64_t> ExerciseFile(std::string_view bytes, const pb::DataConfig& data) {
  MemoryStorage storage;
  OARLOCK_TRY(storage.Replace(kPath, bytes));
  OARLOCK_TRY(Check(StreamRows(storage, kPath, data, Labels::kIgnored)));
  const StatusOr<ReadRows> streamed = StreamRows(storage, kPath, data);
  const StatusOr<ReadRows> indexed = IndexAndReadRows(storage, kPath, data);
  OARLOCK_TRY(Check(streamed));
  OARLOCK_TRY(Check(indexed));
  if (streamed.ok() != indexed.ok() || (streamed.ok() && *streamed != *indexed)) {
    return Broken(Cat("streamed and indexed rows differ. ", Message(streamed.status()),
                      Message(indexed.status())));
  }
  return streamed.ok() ? std::ranges::count(*streamed, "", &ReadRow::reason) : 0;
}

StatusOr<int64_t> ExerciseDetected(std::string_view bytes) {
  MemoryStorage storage;
  OARLOCK_TRY(storage.Replace(kPath, bytes));
  const StatusOr<std::string> format = DetectFormat(storage, kPath);
  OARLOCK_TRY(CheckRefusal(format.status()));
  if (!format.ok() || format->empty()) return 0;
  return ExerciseFile(bytes, WrittenData(*format));
}

// Files in which each of kEveryFeatureText's features can be read.
std::string EveryFeatureSeed(const std::string& format) {
  const std::map<std::string, std::string> files = {
      {"csv", "y;n;id;tags\n1;;7;a:2/ b:.5\n0;[1 2];8;axb\n1;3;18446744073709551615;\n"},
      {"jsonl", R"({"y":1,"id":7,"tags":{"a":2,"b":NaN}})"
                "\n"
                R"({"y":0,"n":[1,2],"id":8})"
                "\n"
                R"({"y":1,"id":9,"tags":{"type":0,"size":4,"indices":[1,3],"values":[0.5,2e-3]}})"
                "\n"},
      {"slots", "y:1 id:7 tags:a:2 tags:b\ny:0 n:1 n:2 id:8\ny:1 n:3 id:9\n"}};
  return files.contains(format) ? static_cast<char>(kEveryFeature) + files.at(format) : "";
}

}  // namespace

StatusOr<int64_t> ExerciseReader(const std::string& target, std::string_view input) {
  if (input.empty()) return 0;
  const auto settings = static_cast<uint8_t>(input[0]);
  const bool is_other = (settings & kOtherFormat) != 0;
  std::string bytes(input.substr(1));
  if (target == "values") return ExerciseValue(bytes, settings);
  if (target == "tfrecord" && !is_other) bytes = Reframed(bytes);
  if (!IsWorthReading(bytes)) return 0;
  if (target != "streams") {
    return ExerciseFile(bytes, DataFor(target == "csv" && is_other ? "criteo" : target, settings));
  }
  OARLOCK_TRY(CheckStreams(bytes, settings));
  OARLOCK_TRY(CheckUnpack(bytes));
  return ExerciseDetected(bytes);
}

std::vector<std::string> ReaderSeeds(const std::string& target) {
  if (target == "values") return ValueSeeds();
  std::vector<std::string> seeds;
  for (uint64_t seed = 0; seed < 36; ++seed) {
    Random random({seed});
    const bool is_criteo = target == "csv" && seed % 12 == 0;
    const std::string format = target == "streams" ? kWrittenFormats[seed % kWrittenFormats.size()]
                               : is_criteo         ? "criteo"
                                                   : target;
    // More than 16 rows make several shards.
    const WrittenFile file = RandomFile(format, seed == 7 ? 40 : 1 + seed % 4, random);
    // With no job to give the mark, numbers with a decimal comma may be left unread.
    if (target == "streams" && file.decimal == ",") continue;
    std::string bytes = file.bytes;
    if (target == "streams" && seed >= 12) {
      bytes = InPieces(seed < 24 ? Gzip : Zstd, bytes, 1 + random.Below(3), random);
    }
    const int mark = file.decimal == "," && target == "csv" ? kDecimalComma : 0;
    seeds.push_back(static_cast<char>(is_criteo ? kOtherFormat : mark) + bytes);
  }
  if (std::string seed = EveryFeatureSeed(target); !seed.empty()) seeds.push_back(std::move(seed));
  return seeds;
}

}  // namespace oarlock::fuzz
