#include "trainer/indexing.h"

#include "base/storage.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

class IndexingTest : public testing::Test {
 protected:
  // File i has i + 1 rows.
  IndexingTest() {
    std::string text = "y,a\n";
    for (int i = 0; i < 12; ++i) {
      pb::IndexTask& file = *task_.mutable_index()->add_files();
      file.set_path(dir_.Write(Cat(i, ".csv"), text += "1,x\n"));
      file.set_file(i);
      file.mutable_data()->set_format("csv");
      file.mutable_data()->add_label("y");
      file.mutable_data()->add_sparse()->set_name("a");
    }
  }

  Status IndexOn(int threads) {
    ThreadPool pool(threads);
    result_.Clear();
    return Index({.storage = &storage_, .pool = &pool}, task_, [] { return OkStatus(); }, result_);
  }

  TempDir dir_;
  LocalStorage storage_;
  pb::Task task_;
  pb::TaskResult result_;
};

TEST_F(IndexingTest, TheIndexesAreInOrderAndTheSameOnAnyNumberOfThreads) {
  Must(IndexOn(1));
  ASSERT_EQ(result_.indexes_size(), 12);
  for (int i = 0; i < 12; ++i) EXPECT_EQ(result_.indexes(i).file().rows(), i + 1);
  const std::string alone = result_.SerializeAsString();
  Must(IndexOn(4));
  EXPECT_EQ(result_.SerializeAsString(), alone);
}

TEST_F(IndexingTest, TheErrorIsThatOfTheFirstBadFile) {
  for (const int i : {3, 4, 9}) dir_.Write(Cat(i, ".csv"), "other,columns\n1,x\n");
  for (int round = 0; round < 20; ++round) EXPECT_THAT(IndexOn(4), IsMistake("/3.csv"));
}

}  // namespace
}  // namespace oarlock
