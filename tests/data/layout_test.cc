#include "data/formats/columns.h"
#include "data/formats/format_table.h"
#include "data/formats/sample.h"
#include "data/order/index.h"
#include "data/order/lane_reader.h"
#include "data/order/stored_layout.h"
#include "tests/support/check.h"
#include "tests/support/memory_storage.h"
#include "tests/support/random_files.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

TEST(FormatTable, NamesEachFormatOnce) {
  for (const char* name : {"criteo", "csv", "libsvm", "libffm", "slots", "parquet", "tfrecord"}) {
    const DataFormat& format = *Must(FormatNamed(name));
    EXPECT_EQ(format.traits().name, name);
    EXPECT_EQ(format.NewPairParser() == nullptr, format.traits().has_schema) << name;
  }
  EXPECT_THAT(FormatNamed("xml"),
              IsMistake("must be criteo, csv, jsonl, libsvm, libffm, slots, parquet "
                        "or tfrecord, not 'xml'"));
}

TEST(StoredLayout, ComesBackAsItWasStored) {
  for (const char* format : kWrittenFormats) {
    Random random({1});
    MemoryStorage storage;
    const WrittenFile file = RandomFile(format, 20, random);
    pb::DataConfig data = WrittenData(format);
    data.set_decimal(file.decimal);
    Must(storage.Replace("id=7/rows", file.bytes));
    const pb::FileLayout stored = Must(IndexFile(storage, "id=7/rows", data)).layout();
    EXPECT_EQ(stored.format(), format);
    EXPECT_EQ(StoreLayout(Must(LoadLayout(stored))).DebugString(), stored.DebugString());
  }
}

TEST(StoredLayout, IsObeyedByTrainersThatWouldGuessAnother) {
  const pb::DataConfig data = DataOf("format: 'csv' label: 'y' sparse {name: 'a' raw: true}");
  pb::TrainConfig train;
  train.set_lanes(1);
  MemoryStorage storage;
  Must(storage.Replace("rows", "y,a,b\n1,7,8\n"));
  Dealer dealer({Must(IndexFile(storage, "rows", data))}, train);
  Must(storage.Replace("rows", "y,b,a\n1,7,8\n"));
  LaneReader reader({data, {}, train, dealer.rows(), {0}}, &storage,
                    [&](int64_t epoch, int lane, int64_t from_row) {
                      return dealer.Deal(epoch, lane, from_row, 1);
                    });
  Batch batch;
  Must(reader.Next(batch));
  EXPECT_THAT(batch.sparse[0].keys, ElementsAre(7));
}

TEST(Sniffer, FindsTheSameRowsWithAJobAsWithout) {
  const pb::DataConfig data = DataOf("format: 'csv' label: 'y' sparse {name: 'id'}");
  for (const auto& [text, good_rows] : {
           std::pair{"y,n,id\n1,2,a\n0,3,b\n1,4,a\n", 3},
           {"Clicks by day;;\ny;n;id\n1;2,5;a\n0;3;b\n1;4;a\n", 3},
           {"y,n,id\n1,1,2,a\n2,0,3,b\n3,1,4,a\n", 3},
           {"y,n,id\n1,2,a,\n0,3,b,\n1,4,a,\n", 3},
           {"y,n,id\n1,2,a\n0,3,b,\n1,4,a\n0,5,b\n", 3},
       }) {
    MemoryStorage storage;
    Must(storage.Replace("rows", text));
    const Sample sample = Must(SampleFile(storage, "rows", "", 10));
    EXPECT_EQ(sample.rows.size(), good_rows) << text;
    EXPECT_EQ(Must(StreamBatch(storage, "rows", data)).rows(), good_rows) << text;
    EXPECT_EQ(Must(PositionOf("id", sample.names)),
              Must(FindLayout(storage, "rows", data, Labels::kRequired)).positions[0]);
  }
}

// A search by name for each column would take minutes.
TEST(Columns, AsManyAsAFileMayHaveAreAllFound) {
  pb::DataConfig data = DataOf("format: 'csv' label: 'y'");
  std::string header = "y";
  std::string row = "1";
  for (size_t i = 1; i < kMostColumns; ++i) {
    data.add_sparse()->set_name(Cat("c", kMostColumns - i));
    header += Cat(",c", i);
    row += Cat(",", i);
  }
  MemoryStorage storage;
  Must(storage.Replace("rows", Cat(header, "\n", row, "\n")));
  const Batch batch = Must(StreamBatch(storage, "rows", data));
  EXPECT_THAT(batch.sparse.back().keys, ElementsAre(KeyOf(FeatureSeed("c1"), "1")));
}

}  // namespace
}  // namespace oarlock
