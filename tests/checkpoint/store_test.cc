#include "checkpoint/store.h"

#include <cmath>

#include "base/sealed.h"
#include "checkpoint/part.h"
#include "checkpoint/upgrade.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

class StoreTest : public testing::Test {
 protected:
  StatusOr<pb::Part> WritePart(const std::string& name, float value) {
    OARLOCK_ASSIGN(PartWriter writer, PartWriter::Create(storage_, dir_.path(), name));
    writer.AddDense("w", {&value, 1});
    return writer.Finish();
  }

  pb::Manifest Save(int64_t generation, int64_t step) {
    pb::Manifest manifest;
    manifest.mutable_progress()->set_step(step);
    *manifest.add_parts() = Must(WritePart(Cat("g", generation, "-v1-step", step, "-dense"), 1));
    return manifest;
  }

  Status ReadPart(const pb::Part& part) {
    OARLOCK_ASSIGN(PartReader reader, PartReader::Open(storage_, dir_.path(), part));
    return reader.Read(part.dense(0), [](std::string_view) { return OkStatus(); });
  }

  int64_t LatestStep() { return Must(store_.Latest()).value_or(pb::Manifest()).progress().step(); }

  TempDir dir_;
  LocalStorage storage_;
  CheckpointStore store_{&storage_, dir_.path()};
};

TEST_F(StoreTest, KeepsTheLastFewAndDropsPartsThatWereNeverCommitted) {
  Must(store_.Claim());
  Save(1, 99);
  dir_.Write("parts/notes.txt", "not ours");
  for (const int64_t step : {0, 10, 20}) Must(store_.Commit(Save(1, step), 2));
  EXPECT_EQ(LatestStep(), 20);
  EXPECT_EQ(Must(store_.Manifests()).size(), 2);
  EXPECT_THAT(Must(storage_.List(dir_.path() + "/parts")),
              ElementsAre("g1-v1-step10-dense", "g1-v1-step20-dense", "notes.txt"));
}

TEST_F(StoreTest, WritesTheCurrentFormatAndUpgradesEarlierOnes) {
  Must(store_.Claim());
  pb::Manifest manifest = Save(1, 5);
  manifest.mutable_progress()->set_rows_trained(1);
  Must(store_.Commit(manifest, 2));
  const std::string path = Must(store_.Manifests())[0];
  EXPECT_THAT(Must(storage_.ReadAll(path)),
              testing::StartsWith(Format{"OARLCKPT", kManifestVersion}.Header()));
  manifest = Must(ReadManifest(storage_, path));
  EXPECT_EQ(manifest.positives_seen(), 0);
  Must(storage_.Replace(path, Format{"OARLCKPT", 1}.Seal(manifest.SerializeAsString())));
  EXPECT_EQ(Must(ReadManifest(storage_, path)).positives_seen(), 1);
}

class ArchivingStoreTest : public StoreTest {
 protected:
  static constexpr int kDays = 200;

  // Commits a checkpoint after each day, and tags that of day 100.
  void SetUp() override {
    Must(store_.Claim());
    for (int day = 0; day < kDays; ++day)
      whole_.mutable_job()->mutable_data()->add_train(Cat("day", day));
    pb::Manifest manifest = whole_;
    Archive archive;
    for (int day = 0; day < kDays; ++day) {
      for (pb::Manifest* each : {&whole_, &manifest}) {
        each->mutable_progress()->set_step(day);
        each->add_data_partitions()->set_entry(Cat("day", day));
        each->add_recoveries()->set_step(day);
        each->add_interventions()->set_at_step(day);
      }
      archive = archive.Absorb(manifest);
      ASSERT_LE(manifest.data_partitions_size(), Archive::kMostEntries);
      ASSERT_GE(manifest.data_partitions_size(), std::min(day + 1, Archive::kKeptEntries));
      if (day % 10 != 0 && day != kDays - 1) continue;
      Must(store_.Commit(manifest, 2, "", archive));
      if (day == 100) Must(store_.Tag(Must(store_.Manifests()).back(), "middle"));
    }
  }

  StatusOr<pb::Manifest> ReadLatest() {
    return ReadManifest(storage_, Must(store_.Manifests()).back());
  }

  pb::Manifest whole_;
};

TEST_F(ArchivingStoreTest, AManifestStaysSmallAndIsReadWhole) {
  pb::Manifest read = Must(ReadLatest());
  read.clear_generation();
  read.clear_key_version();
  read.clear_tablets();
  EXPECT_EQ(read.DebugString(), whole_.DebugString());
  EXPECT_LT(Must(storage_.Stat(Must(store_.Manifests()).back())).bytes, whole_.ByteSizeLong() / 4);
  // Two copies each, for the tag and the two checkpoints.
  EXPECT_LE(Must(storage_.List(dir_.path() + "/parts")).size(), 6);
}

TEST_F(ArchivingStoreTest, ATagKeepsItsHistoryForARewind) {
  Must(store_.GoBackTo(Must(ReadManifest(storage_, store_.TagPath("middle")))));
  const pb::Manifest read = Must(ReadLatest());
  EXPECT_EQ(read.data_partitions_size(), 101);
  EXPECT_EQ(read.job().data().train_size(), kDays);
}

TEST_F(ArchivingStoreTest, OneDamagedCopyOfAnArchiveLosesNothing) {
  const std::vector<std::string> names = Must(storage_.List(dir_.path() + "/parts"));
  for (size_t i = 0; i < names.size(); i += 2) dir_.Write("parts/" + names[i], "damaged");
  EXPECT_EQ(Must(ReadLatest()).data_partitions_size(), kDays);
  for (const std::string& name : names) Must(storage_.Remove(Cat(dir_.path(), "/parts/", name)));
  EXPECT_THAT(ReadLatest(), Fails(StatusCode::kDataLoss, "is missing"));
}

TEST_F(StoreTest, AnArchiveThatIsLostIsWrittenAgain) {
  Must(store_.Claim());
  pb::Manifest manifest;
  for (int i = 0; i < 100; ++i) manifest.add_recoveries()->set_step(i);
  const Archive archive = Archive().Absorb(manifest);
  Must(store_.Commit(manifest, 2, "", archive));
  std::filesystem::remove_all(dir_.path() + "/parts");
  Must(store_.Commit(manifest, 2, "", archive));
  EXPECT_EQ(Must(store_.Latest()).value_or(pb::Manifest()).recoveries_size(), 100);
}

TEST_F(StoreTest, ALaterGenerationFencesAnEarlierOne) {
  EXPECT_EQ(Must(store_.Claim()), 1);
  Must(store_.Commit(Save(1, 5), 1));
  CheckpointStore successor(&storage_, dir_.path());
  EXPECT_EQ(Must(successor.Claim()), 2);
  EXPECT_THAT(store_.Commit(Save(1, 50), 1), Fails(StatusCode::kPermissionDenied, "generation 2"));
  EXPECT_EQ(LatestStep(), 5);
  Must(successor.Commit(Save(2, 6), 1));
  EXPECT_EQ(LatestStep(), 6);
}

TEST_F(StoreTest, AClaimEndsWithItsFolderWhateverTakesItsPlace) {
  Must(store_.Claim());
  std::filesystem::remove_all(dir_.path());
  EXPECT_THAT(store_.CheckOwned(), Fails(StatusCode::kDataLoss, "removed, renamed or replaced"));
  CheckpointStore other(&storage_, dir_.path());
  EXPECT_EQ(Must(other.Claim()), 1);
  EXPECT_NE(other.PartName(1, 5, "dense"), store_.PartName(1, 5, "dense"));
  Must(other.Commit(Save(1, 5), 1));
  EXPECT_THAT(store_.Commit(Save(1, 50), 1), Fails(StatusCode::kDataLoss, "replaced"));
  EXPECT_EQ(LatestStep(), 5);
}

TEST_F(StoreTest, AnEarlierCopyOfTheFolderIsNotCommittedTo) {
  Must(store_.Claim());
  for (const int64_t step : {5, 6}) Must(store_.Commit(Save(1, step), 2));
  Must(storage_.Remove(dir_.path() + "/manifest-00000002"));
  EXPECT_THAT(store_.Commit(Save(1, 7), 2), Fails(StatusCode::kDataLoss, "replaced"));
}

TEST_F(StoreTest, TrainedPartsWithNoManifestAreNotTakenForANewJob) {
  Save(1, 0);
  EXPECT_FALSE(Must(store_.Latest()).has_value());
  Save(1, 7);
  EXPECT_THAT(store_.Claim(), Fails(StatusCode::kDataLoss, "no manifest"));
}

TEST_F(StoreTest, DamageToAnyByteOfAPartIsNamed) {
  const pb::Part part = Must(WritePart("p", 1.5));
  Must(ReadPart(part));
  const std::string bytes = Must(storage_.ReadAll(dir_.path() + "/parts/p"));
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 1;
    for (const std::string& damaged : {changed, bytes.substr(0, i)}) {
      dir_.Write("parts/p", damaged);
      EXPECT_THAT(ReadPart(part), Fails(StatusCode::kDataLoss, "parts/p is damaged")) << i;
    }
  }
}

TEST_F(StoreTest, DamageToAnyByteOfAManifestLeadsToTheOneBefore) {
  Must(store_.Claim());
  for (const int64_t step : {5, 6}) Must(store_.Commit(Save(1, step), 2));
  const std::string bytes = Must(storage_.ReadAll(dir_.path() + "/manifest-00000002"));
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 4;
    for (const std::string& damaged : {changed, bytes.substr(0, i)}) {
      dir_.Write("manifest-00000002", damaged);
      const CheckpointStore::Usable usable = Must(store_.LatestUsable());
      EXPECT_EQ(usable.manifest.value_or(pb::Manifest()).progress().step(), 5) << i;
      EXPECT_THAT(usable.damage, ElementsAre(testing::HasSubstr("manifest-00000002")));
    }
  }
}

TEST_F(StoreTest, AWeightThatIsNotFiniteIsNeverSaved) {
  for (const float value : {NAN, -INFINITY}) {
    EXPECT_THAT(WritePart("p", value), Fails(StatusCode::kOutOfRange, "'w' is no longer finite"));
  }
}

}  // namespace
}  // namespace oarlock
