#include "preflight/partition_history.h"

#include "data/order/index.h"
#include "job/job_file.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// The job has trained logs/d1 and logs/d2, of two files each.
class PartitionHistoryTest : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"d1/a", "d1/b", "d2/a", "d2/b", "d3/a"})
      Write(Cat("logs/", name), name);
    *manifest_.mutable_job() = Load("logs/d{1..2}");
    const pb::DataConfig& data = manifest_.job().data();
    FileFinder finder;
    for (const std::string& entry : data.train()) {
      const std::string name = PartitionName(manifest_, entry);
      pb::DataPartition& partition = *manifest_.add_data_partitions();
      partition.set_entry(entry);
      partition.set_name(name);
      partition.set_end_step(manifest_.data_partitions_size());
      manifest_.clear_files();
      for (const std::string& path : Must(JobFiles(data, "").OfEntry(entry, finder))) {
        const pb::DataFile& file = *manifest_.add_files() =
            Must(IndexFile(storage_, path, data)).file();
        *partition.add_files() = RecordOf(entry, file);
        partition.set_rows(partition.rows() + file.rows());
        partition.set_fingerprint(WithFile(partition.fingerprint(), file));
      }
    }
  }

  void Write(const std::string& name, const std::string& value) {
    dir_.Write(name, Cat("y,a\n1,", value, "\n"));
  }
  std::string At(const std::string& name) const { return Cat(dir_.path(), "/", name); }

  pb::Job Load(const std::string& train) {
    const std::string text = Cat("data: {train: '", train,
                                 "', order: by_partition, format: csv, label: y, sparse: [a]}");
    return Must(LoadJobFile(storage_, dir_.Write("job.yaml", text), {}));
  }

  // Each entry or late file that is to be trained, and each partition that was rewritten.
  std::vector<std::string> Review(const std::string& train = "logs/d{1..3}") {
    PartitionHistory history(Load(train).data(), "");
    Must(history.Locate(manifest_));
    const PartitionHistory::Review review = Must(history.Compare(manifest_));
    std::vector<std::string> found = review.rewritten;
    for (const NextPartition& next : review.pending) {
      for (const std::string& path : next.late_files.empty() ? Paths{next.entry} : next.late_files)
        found.push_back(path.substr(dir_.path().size() + 1));
    }
    return found;
  }

  bool IsTrained(const std::string& name) {
    return Must(PartitionHistory(Load("logs/d{1..3}").data(), "").IsTrained(At(name), manifest_));
  }

  TempDir dir_;
  LocalStorage storage_;
  pb::Manifest manifest_;
};

TEST_F(PartitionHistoryTest, FilesThatAreTouchedRenamedCopiedOrGoneAddNothing) {
  Write("logs/d1/a", "d1/a");
  fs::rename(At("logs/d1/b"), At("logs/d1/c"));
  fs::copy(At("logs/d2/a"), At("logs/d2/copy"));
  fs::remove(At("logs/d2/b"));
  dir_.Write("logs/d2/empty", "y,a\n");
  EXPECT_THAT(Review(), ElementsAre("logs/d3"));
  fs::remove_all(At("logs/d1"));
  EXPECT_THAT(Review(), ElementsAre("logs/d3"));
}

TEST_F(PartitionHistoryTest, LateFilesComeFirstAndMayBeExcluded) {
  Write("logs/d1/late", "late");
  EXPECT_THAT(Review(), ElementsAre("logs/d1/late", "logs/d3"));
  EXPECT_FALSE(IsTrained("logs/d1/late"));
  EXPECT_TRUE(IsTrained("logs/d1/a"));
  EXPECT_TRUE(IsTrained("logs/d1"));
}

TEST_F(PartitionHistoryTest, AChangedFileAndACompactionAreRewrites) {
  Write("logs/d1/a", "other");
  fs::remove(At("logs/d2/a"));
  Write("logs/d2/all", "joined");
  EXPECT_THAT(Review(),
              ElementsAre(HasSubstr("d1/a has other rows"), HasSubstr("d2/all is new"), "logs/d3"));
  EXPECT_FALSE(IsTrained("logs/d1"));
}

TEST_F(PartitionHistoryTest, AFileThatAnAcceptedRewriteReplacedIsNotMissedAgain) {
  fs::remove(At("logs/d1/a"));
  Write("logs/d1/all", "joined");
  pb::DataConfig data = Load("logs/d{1..2}").data();
  data.add_accept("d1:rewritten");
  EXPECT_THAT(Must(PartitionHistory(data, "").Compare(manifest_)).rewritten, IsEmpty());
  Write("logs/d1/late", "late");
  EXPECT_THAT(Review(), ElementsAre("logs/d1/all", "logs/d1/late", "logs/d3"));
}

TEST_F(PartitionHistoryTest, APartitionIsTheSameWhereverItLiesAndHoweverItIsSpelt) {
  fs::copy(At("logs"), At("copy"), fs::copy_options::recursive);
  fs::create_directory(At("deep"));
  fs::rename(At("logs"), At("deep/logs"));
  for (const std::string folder : {"copy", "deep/logs", "copy"}) {
    for (const std::string ending : {"", "/", "/*"}) {
      EXPECT_THAT(Review(Cat(folder, "/d{1..3}", ending)), ElementsAre(HasSubstr("/d3")));
      EXPECT_EQ(manifest_.files(0).path(), At(folder + "/d2/a"));
    }
  }
}

TEST_F(PartitionHistoryTest, AMoveDoesNotHideARewriteNorDoesANameHideOtherRows) {
  Write("other/d1/a", "elsewhere");
  EXPECT_THAT(Review("other/d1"), ElementsAre("other/d1"));
  fs::rename(At("logs"), At("moved"));
  for (const char* name : {"moved/d1/a", "moved/d1/b"}) Write(name, name);
  EXPECT_THAT(Review("moved/d{1..2}"), ElementsAre(HasSubstr("d1 has been rewritten")));
}

TEST_F(PartitionHistoryTest, APartitionWithNoListOfFilesIsKnownByItsFingerprint) {
  const auto forget = [&] {
    for (pb::DataPartition& each : *manifest_.mutable_data_partitions()) each.clear_files();
  };
  forget();
  fs::rename(At("logs"), At("moved"));
  EXPECT_THAT(Review("moved/d{1..2}"), IsEmpty());
  forget();
  Write("moved/d1/aa", "late");
  fs::last_write_time(At("moved/d1/aa"), fs::file_time_type::clock::now() + std::chrono::hours(1));
  Write("moved/d2/a", "other");
  EXPECT_THAT(Review("moved/d{1..2}"),
              ElementsAre(HasSubstr("d2 has been rewritten"), "moved/d1/aa"));
}

TEST(DataMoves, MovesWhatLiesAroundAndOnlyOnce) {
  DataMoves moves;
  moves.Learn("/data/logs/d1", "/data/old/logs/d1");
  EXPECT_EQ(moves.PlaceOf("/data/logs/d2/a"), "/data/old/logs/d2/a");
  EXPECT_EQ(moves.PlaceOf("/data/old/logs/d2/a"), std::nullopt);
  EXPECT_EQ(moves.PlaceOf("/database/a"), std::nullopt);
}

}  // namespace
}  // namespace oarlock
