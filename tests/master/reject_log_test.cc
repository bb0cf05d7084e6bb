#include "master/reject_log.h"

#include "master/folder.h"
#include "tests/support/check.h"
#include "tests/support/memory_storage.h"

namespace oarlock {
namespace {

RejectLog::Rows BadLine(int64_t line, int file = 0) {
  RejectLog::Rows rows;
  pb::Rejection& row = *rows.Add();
  row.set_file(file);
  row.set_line(line);
  row.set_reason("bad");
  return rows;
}

class RejectLogTest : public testing::Test {
 protected:
  void SetUp() override {
    pb::DataFile& file = *files_.Add();
    file.set_path("a");
    file.set_rows(100);
    Must(folder_.RewindRejected(0));
  }

  std::string Listed() {
    Must(folder_.SyncRejected());
    return Must(storage_.ReadAll("/job/rejected.tsv"));
  }

  MemoryStorage storage_;
  SystemClock clock_;
  MasterConfig config_{.job_dir = "/job"};
  MasterFolder folder_{&config_, &storage_, &clock_};
  RejectLog log_{"/job/rejected.tsv", Must(BadRowLimit::Parse("3")),
                 [this](const std::string& lines) { Must(folder_.AppendRejected(lines)); }};
  DataFiles files_;
};

TEST_F(RejectLogTest, TheRowPastTheLimitIsAMistakeAndIsListedToo) {
  for (const int line : {1, 2, 3}) Must(log_.Add(BadLine(line), files_));
  EXPECT_THAT(log_.Add(BadLine(9), files_), IsMistake("a has more than 3 bad rows in 100"));
  EXPECT_THAT(Listed(), testing::EndsWith("a\t9\tbad\n"));
  EXPECT_EQ(RowsRejected(files_), 4);
}

TEST_F(RejectLogTest, ARowOfAnUnknownFileIsAnError) {
  for (const int file : {-1, 1})
    EXPECT_THAT(log_.Add(BadLine(1, file), files_), Fails(StatusCode::kInternal, "unknown file"));
}

TEST_F(RejectLogTest, ARewindDropsWhatCameAfterTheCheckpoint) {
  Must(log_.Add(BadLine(1), files_));
  const int64_t saved_bytes = folder_.rejected_bytes();
  Must(log_.Add(BadLine(2), files_));
  Must(folder_.RewindRejected(saved_bytes));
  Must(log_.Add(BadLine(3), files_));
  EXPECT_EQ(Listed(), "a\t1\tbad\na\t3\tbad\n");
}

TEST_F(RejectLogTest, DeferredRowsAreListedOnceTheirStepIsTrainedAndOnlyOnce) {
  log_.Defer(/*step=*/1, /*trainer=*/0, BadLine(3));
  log_.Defer(0, 1, BadLine(2));
  log_.Defer(0, 0, BadLine(1));
  log_.Defer(0, 0, BadLine(1));
  Must(log_.AddDeferred(1, files_));
  EXPECT_EQ(Listed(), "a\t1\tbad\na\t2\tbad\n");
  log_.Defer(0, 1, BadLine(2));
  Must(log_.AddDeferred(2, files_));
  EXPECT_EQ(Listed(), "a\t1\tbad\na\t2\tbad\na\t3\tbad\n");
}

TEST_F(RejectLogTest, AReplayTellsOfItsRowsAnew) {
  Must(log_.AddDeferred(5, files_));
  log_.Defer(/*step=*/6, /*trainer=*/0, BadLine(1));
  log_.DropDeferred(2);
  log_.Defer(3, 0, BadLine(2));
  Must(log_.AddDeferred(9, files_));
  EXPECT_EQ(Listed(), "a\t2\tbad\n");
}

}  // namespace
}  // namespace oarlock
