#include "data/order/parallel_scan.h"

#include <array>

#include "data/order/index.h"
#include "tests/support/check.h"
#include "tests/support/random_files.h"

namespace oarlock {
namespace {

struct Scanned {
  std::vector<ScannedRow> rows;
  Status status;
  Encoding encoding = Encoding::kBytes;
  int64_t encoding_line = 0;
};

class ParallelScan : public testing::Test {
 protected:
  Layout LayoutOf(const std::string& bytes) {
    Must(storage_.Replace(path_, bytes));
    const pb::DataConfig data =
        DataOf(R"(format: "csv" label: "y" encoding: "auto" sparse { name: "id" })");
    return Must(FindLayout(storage_, path_, data, Labels::kRequired));
  }

  Scanned InTurn(const Layout& layout) {
    const auto source = Must(layout.format->Open(storage_, path_, layout, 0));
    TextDecoder decoder(path_, layout);
    Scanned found;
    found.status = [&]() -> Status {
      for (;;) {
        OARLOCK_ASSIGN(std::optional<Record> record, source->Next());
        if (!record) return OkStatus();
        found.rows.push_back(
            {source->record_offset(), source->offset(), record->line, Hash64(record->text)});
        OARLOCK_TRY(decoder.Decode(*record));
      }
    }();
    found.encoding = decoder.layout().encoding;
    found.encoding_line = decoder.layout().encoding_line;
    return found;
  }

  // Returns whether the file could be read.
  bool ExpectAsInTurn(const Layout& layout, int64_t block_bytes) {
    const Scanned expected = InTurn(layout);
    TextDecoder decoder(path_, layout);
    std::vector<ScannedRow> rows;
    const auto take = [&](std::span<const ScannedRow> more) {
      rows.insert(rows.end(), more.begin(), more.end());
      return OkStatus();
    };
    EXPECT_EQ(ScanInParallel(storage_, path_, decoder, pool_, take, block_bytes), expected.status);
    EXPECT_EQ(decoder.layout().encoding, expected.encoding);
    EXPECT_EQ(decoder.layout().encoding_line, expected.encoding_line);
    EXPECT_TRUE(!expected.status.ok() || rows == expected.rows);
    return expected.status.ok();
  }

  TempDir dir_;
  std::string path_ = dir_.path() + "/rows";
  LocalStorage storage_;
  ThreadPool pool_{3};
};

TEST_F(ParallelScan, FindsWhatOneScannerFindsWhereverBlocksEnd) {
  const std::array<std::string_view, 12> pieces = {
      "1,ab\n", "0,c\r\n", "\n",           ",\n",        "1,\"", "\"\n", "\"", "0,\"a\n1,b\n\n\"\n",
      "x",      " ",       "1,\xC3\xA9\n", "1,caf\xE9\n"};
  const Layout layout = LayoutOf("y,id\n1,a\n");
  int refused = 0;
  for (uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    Random random({seed});
    std::string bytes = "y,id\n";
    const size_t kinds = 1 + seed % pieces.size();
    for (uint64_t left = random.Below(300); left > 0; --left) bytes += pieces[random.Below(kinds)];
    Must(storage_.Replace(path_, bytes));
    refused += ExpectAsInTurn(layout, 1 + static_cast<int64_t>(random.Below(100))) ? 0 : 1;
  }
  EXPECT_GT(refused, 0);  // For mixed encodings.
  EXPECT_LE(refused, 25);
}

TEST_F(ParallelScan, NamesTheLineThatIsTooLong) {
  std::string bytes = "y,id\n";
  while (bytes.size() < 300'000) bytes += "1,a\n";
  bytes += std::string(kMaxRecordBytes + 1, 'x') + "\n1,a\n";
  EXPECT_FALSE(ExpectAsInTurn(LayoutOf(bytes), 100'000));
}

TEST_F(ParallelScan, GivesTheSameIndexInEveryFormat) {
  for (const std::string format : kWrittenFormats) {
    for (uint64_t seed = 0; seed < 6; ++seed) {
      Random random({seed});
      const WrittenFile file = RandomFile(format, random.Below(200) + 1, random);
      Must(storage_.Replace(path_, file.bytes));
      pb::DataConfig data = WrittenData(format);
      data.set_decimal(file.decimal);
      EXPECT_EQ(Must(IndexFile(storage_, path_, data, {.pool = &pool_})).DebugString(),
                Must(IndexFile(storage_, path_, data)).DebugString())
          << format << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace oarlock
