// Exports in a storage that has only keys, as S3 has. tests/cli has the same for local folders.
#include "inference/export.h"

#include "base/module.h"
#include "base/path.h"
#include "inference/export_folder.h"
#include "table/mapped_table.h"
#include "tests/support/check.h"
#include "tests/support/memory_storage.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr const char* kJob = "s3://bucket/job";
constexpr const char* kOut = "s3://bucket/model";

// It takes only so many changes, as if its process were then killed.
class MortalStorage final : public Storage {
 public:
  StatusOr<FileInfo> Stat(const std::string& path) override { return files_.Stat(path); }
  StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path) override {
    return files_.Open(path);
  }
  StatusOr<std::vector<std::string>> List(const std::string& folder) override {
    return files_.List(folder);
  }
  StatusOr<std::unique_ptr<FileWriter>> Write(const std::string& path, int64_t keep) override {
    OARLOCK_TRY(CountChange());
    return files_.Write(path, keep);
  }
  Status CreateIfAbsent(const std::string& path, std::string_view bytes) override {
    OARLOCK_TRY(CountChange());
    return files_.CreateIfAbsent(path, bytes);
  }
  Status Replace(const std::string& path, std::string_view bytes) override {
    OARLOCK_TRY(CountChange());
    return files_.Replace(path, bytes);
  }
  Status Remove(const std::string& path) override {
    OARLOCK_TRY(CountChange());
    return files_.Remove(path);
  }

  int changes_left = INT32_MAX;

 private:
  Status CountChange() { return changes_left-- > 0 ? OkStatus() : absl::InternalError("killed"); }

  MemoryStorage files_;
};

class ExportOfKeys : public testing::Test {
 protected:
  ExportOfKeys() { Upload("format4/", std::string(kJob) + "/"); }

  // Copies a folder of tests/cli/recorded. Every build has a link to the chart in the sources.
  void Upload(const std::string& from, const std::string& to) {
    const std::string folder =
        InstalledPath("share/oarlock/chart/../../tests/cli/recorded/" + from);
    LocalStorage local;
    for (const auto& [name, kind] : Must(local.ListKinds(folder))) {
      if (kind.is_folder) Upload(from + name + "/", to + name + "/");
      if (kind.is_file) Must(storage_.Replace(to + name, Must(local.ReadAll(folder + name))));
    }
  }

  StatusOr<pb::Export> Stage(const FolderUpdate& update,
                             pb::ExportedTable::Encoding encoding = pb::ExportedTable::FP32) {
    return WriteExportFiles(storage_, kJob, update.staging_folder(),
                            {.encoding = encoding, .name_tag = update.name_tag()});
  }
  Status Export(const std::string& out = kOut,
                pb::ExportedTable::Encoding encoding = pb::ExportedTable::FP32) {
    OARLOCK_ASSIGN(const auto update, storage_.UpdateFolder(out));
    OARLOCK_ASSIGN(const pb::Export manifest, Stage(*update, encoding));
    return PublishExport(storage_, *update, manifest);
  }

  // The manifest of the model that a reader gets, all of which must be whole.
  pb::Export Served(const std::string& out = kOut) {
    const StoredModel model = Must(OpenModel(storage_, {.path = out}));
    Must(VerifyExport(model));
    return *model.origin;
  }
  int64_t CountModels() {
    return std::ranges::count_if(Must(storage_.List(kOut)), [](const std::string& name) {
      return name.starts_with("table0") && name.ends_with(".values");
    });
  }

  MortalStorage storage_;
};

TEST_F(ExportOfKeys, HasTheWeightsOfItsJob) {
  Must(Export());
  const StoredModel job = Must(OpenModel(storage_, {.path = kJob}));
  const StoredModel model = Must(OpenModel(storage_, {.path = std::string(kOut) + "/"}));
  Must(VerifyExport(model));
  EXPECT_EQ(model.origin->job_dir(), kJob);
  for (const auto& [name, value] : job.weights)
    EXPECT_EQ(model.weights.at(name)->bytes, value->bytes);
  ASSERT_FALSE(model.tables.empty());
  for (const auto& [name, table] : model.tables) {
    const std::span<const uint64_t> keys = static_cast<const MappedTable&>(*table).keys();
    ASSERT_FALSE(keys.empty());
    std::vector<float> exported(keys.size() * table->width());
    std::vector<float> trained(exported.size());
    Must(table->Read(keys, exported.data(), nullptr));
    Must(job.tables.at(name)->Read(keys, trained.data(), nullptr));
    EXPECT_EQ(exported, trained);
  }
  EXPECT_EQ(Must(storage_.ReadAll(JoinPath(kOut, "model.pdiparams"))),
            Must(storage_.ReadAll(JoinPath(kOut, model.origin->parameters().name()))));
  EXPECT_THAT(Must(FilesBesideExport(storage_, kOut)), IsEmpty());
  EXPECT_THAT(OpenModel(storage_, {.path = "s3://bucket/none"}), IsMistake("there is no model at"));
}

TEST_F(ExportOfKeys, KeepsTheReplacedModelUntilTheNextExport) {
  Upload("export2/", std::string(kOut) + "/");
  std::vector<int64_t> counts;
  for (int i = 0; i < 3; ++i) {
    Must(Export());
    counts.push_back(CountModels());
    EXPECT_FALSE(storage_.IsFile(JoinPath(kOut, "table0.values")));
  }
  // The uploaded tables were renamed after the first export's manifest, so they stay once more.
  EXPECT_THAT(counts, ElementsAre(2, 3, 2));
}

TEST_F(ExportOfKeys, RemovesNoFileOfAnExportThatIsUnderWay) {
  Must(Export());
  const auto update = Must(storage_.UpdateFolder(kOut));
  const pb::Export slow = Must(Stage(*update));
  Must(Export());
  Must(OpenExportFiles(storage_, kOut, slow));
  EXPECT_THAT(PublishExport(storage_, *update, slow),
              Fails(StatusCode::kAlreadyExists, "another export"));
  EXPECT_NE(Served().program().name(), slow.program().name());
}

TEST_F(ExportOfKeys, AKillAtAnyMomentLeavesAWholeModel) {
  std::vector<bool> is_new;
  for (bool is_done = false; !is_done;) {
    const std::string out = Cat(kOut, is_new.size());
    Must(Export(out));
    Must(Export(out));
    const std::string old_id = Served(out).id();
    storage_.changes_left = static_cast<int>(is_new.size());
    is_done = Export(out, pb::ExportedTable::INT8).ok();
    storage_.changes_left = INT32_MAX;
    is_new.push_back(Served(out).id() != old_id);
    EXPECT_THAT(Must(FilesBesideExport(storage_, out)), IsEmpty());
  }
  EXPECT_TRUE(std::ranges::is_sorted(is_new));
  EXPECT_GT(std::ranges::count(is_new, false), 5);
  EXPECT_GT(std::ranges::count(is_new, true), 5);
}

TEST_F(ExportOfKeys, WhatAKilledFirstExportLeftIsInNobodysWay) {
  storage_.changes_left = 3;
  EXPECT_FALSE(Export().ok());
  storage_.changes_left = INT32_MAX;
  EXPECT_TRUE(CountModels() == 1 && Must(IsVacant(storage_, kOut)));
  EXPECT_FALSE(Must(IsVacant(storage_, kJob)));
  Must(Export());
  Must(Export());
  EXPECT_EQ(CountModels(), 2);
}

}  // namespace
}  // namespace oarlock
