// What every storage promises, on this machine's files and on keys in memory.
#include <fcntl.h>

#include <array>
#include <filesystem>

#include "base/any_storage.h"
#include "base/descriptor.h"
#include "base/file_mapping.h"
#include "base/folder_update.h"
#include "base/path.h"
#include "base/random.h"
#include "tests/support/check.h"
#include "tests/support/memory_storage.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Path, AnAddressIsSpelledLikeAPath) {
  EXPECT_EQ(NormalPath("s3://b//x/../y/"), "s3://b/y");
  EXPECT_EQ(NormalPath("s3://"), "s3://");
  EXPECT_EQ(NormalPath("/a/./b/"), "/a/b");
  EXPECT_EQ(NormalPath("/"), "/");
  EXPECT_EQ(JoinPath("s3://b/", "x"), "s3://b/x");
  EXPECT_EQ(FolderOf("s3://b/x"), "s3://b");
  EXPECT_EQ(FolderOf("s3://b"), "s3://b");
  EXPECT_EQ(FolderOf("/x"), "/");
  EXPECT_EQ(FolderOf("x"), ".");
  EXPECT_EQ(WithoutEnding("s3://b.c/x.y"), "s3://b.c/x");
  EXPECT_EQ(EndingOf("s3://b.c/x"), "");
}

TEST(AnyStorage, KnowsAnAddressWithoutItsClient) {
  AnyStorage storage("/no/libraries");
  EXPECT_TRUE(storage.TraitsOf("s3://b/x").is_slow);
  EXPECT_TRUE(storage.TraitsOf("x").is_mounted);
  EXPECT_EQ(storage.Normalize("s3://b//x/"), "s3://b/x");
  EXPECT_EQ(storage.Normalize("a//x/"), "a//x/");
  EXPECT_TRUE(storage.AreSame("s3://b/x", "s3://b//x"));
}

TEST(LocalStorage, AWriterThatBypassesTheCacheOpensItsFileDirectly) {
  const TempDir dir;
  const std::string path = std::filesystem::canonical(dir.Write("file", ""));
  if (!Descriptor(open(path.c_str(), O_RDONLY | O_DIRECT)).valid())
    GTEST_SKIP() << "this file system has no direct writes";
  const auto is_direct = [&] {
    return std::ranges::any_of(
        std::filesystem::directory_iterator("/proc/self/fd"), [&](const auto& link) {
          return std::filesystem::read_symlink(link) == path &&
                 (fcntl(std::stoi(link.path().filename()), F_GETFL) & O_DIRECT) != 0;
        });
  };
  alignas(FileWriter::kDirectAlignment) const std::array<char, FileWriter::kDirectAlignment> page{};
  LocalStorage storage;
  const auto writer = Must(storage.Write(path, 0));
  for (const bool bypass : {true, false}) {
    writer->BypassCache(bypass);
    Must(writer->Append({page.data(), page.size()}));
    EXPECT_EQ(is_direct(), bypass);
  }
}

class EveryStorage : public testing::TestWithParam<bool> {
 protected:
  std::string Path(const std::string& name) const { return JoinPath(dir_.path(), name); }
  std::string Read(const std::string& name) { return Must(storage_.ReadAll(Path(name))); }

  // Stages one file, which holds `text`, and gives its name.
  std::string Stage(const FolderUpdate& update, const std::string& text) {
    std::string name = "data" + update.name_tag();
    Must(storage_.Replace(JoinPath(update.staging_folder(), name), text));
    return name;
  }
  void Publish(const std::string& text) {
    const auto update = Must(storage_.UpdateFolder(Path("set")));
    const std::string name = Stage(*update, text);
    Must(update->Lock());
    Must(update->Commit({name}, name));
  }
  std::string Published() { return Read("set/" + Read("set/manifest")); }

  TempDir dir_;
  LocalStorage local_;
  MemoryStorage memory_;
  Storage& storage_ = GetParam() ? static_cast<Storage&>(local_) : memory_;
};
INSTANTIATE_TEST_SUITE_P(, EveryStorage, testing::Bool(),
                         [](const auto& each) { return each.param ? "Local" : "Memory"; });

TEST_P(EveryStorage, HintsChangeNoByte) {
  constexpr size_t kUnit = FileWriter::kDirectAlignment;
  struct alignas(kUnit) Aligned {
    std::array<char, 8 * kUnit> bytes;
  };
  const auto source = std::make_unique<Aligned>();
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random({seed});
    const auto length = [&] { return random.Below(4) * kUnit + (random.Below(6) == 0 ? 1 : 0); };
    const auto writer = Must(storage_.Write(Path("file"), 0));
    std::string expected;
    for (int append = 0; append < 8; ++append) {
      for (char& byte : source->bytes) byte = static_cast<char>(random.Next());
      const size_t start = length();
      const std::string_view bytes(source->bytes.data() + start, length());
      writer->BypassCache(random.Below(4) != 0);
      Must(writer->Append(bytes));
      expected += bytes;
    }
    Must(writer->Sync());
    Must(storage_.Open(Path("file")))->ReadAhead(1, 1'000'000);
    ASSERT_TRUE(Read("file") == expected) << "seed " << seed;
  }
}

TEST_P(EveryStorage, TellsFilesFromFolders) {
  Must(storage_.Replace(Path("a/b/c"), "1"));
  Must(storage_.Replace(Path("a/d"), ""));
  const Listing listing = Must(storage_.ListKinds(Path("a/")));
  ASSERT_EQ(listing.size(), 2);
  EXPECT_TRUE(listing.at("b").is_folder && !listing.at("b").is_file);
  EXPECT_TRUE(listing.at("d").is_file && !listing.at("d").is_folder);
  EXPECT_THAT(Must(storage_.ListKinds(Path("none/"))), IsEmpty());
  EXPECT_TRUE(storage_.IsFolder(Path("a")) && !storage_.IsFile(Path("a")));
  EXPECT_TRUE(Must(storage_.KindOf(Path("a/d"))).is_file);
  EXPECT_FALSE(Must(storage_.KindOf(Path("a/d/e"))).exists());
  EXPECT_EQ(Must(storage_.Resolve(Path("a/b/../new/"))), Must(storage_.Resolve(Path("a/new"))));
  EXPECT_TRUE(storage_.AreSame(Path("a/d"), Path("a/b/../d")));
  EXPECT_FALSE(storage_.AreSame(Path("a/d"), Path("a/b/c")));
}

TEST_P(EveryStorage, AnOverwrittenFileStaysUntilTheNewOneIsSynced) {
  Must(storage_.Replace(Path("f"), "old"));
  Must(Must(storage_.Overwrite(Path("f")))->Append("dropped"));
  EXPECT_THAT(Must(storage_.List(dir_.path())), ElementsAre("f"));
  const auto writer = Must(storage_.Overwrite(Path("f")));
  Must(writer->Append("new"));
  EXPECT_EQ(Read("f"), "old");
  Must(writer->Sync());
  EXPECT_EQ(Read("f"), "new");
}

TEST_P(EveryStorage, AMappingOutlastsItsFile) {
  for (const size_t size : {size_t{0}, size_t{5}, (size_t{8} << 20) + 1}) {
    const std::string content = std::string(size / 2, 'a') + std::string(size - size / 2, 'b');
    Must(storage_.Replace(Path("f"), content));
    const auto mapping = Must(storage_.Map(Path("f")));
    Must(storage_.Remove(Path("f")));
    EXPECT_TRUE(std::string_view(mapping->bytes().data(), mapping->bytes().size()) == content);
    std::string read(size + 1, '\0');
    read.resize(Must(mapping->reader().ReadAt(0, read)));
    EXPECT_TRUE(read == content);
  }
  EXPECT_THAT(storage_.Map(Path("f")), Fails(StatusCode::kNotFound, Path("f")));
}

TEST_P(EveryStorage, ASetOfFilesCountsFromItsCommit) {
  Stage(*Must(storage_.UpdateFolder(Path("set"))), "dropped");
  EXPECT_THAT(Must(storage_.List(dir_.path())), IsEmpty());
  Publish("old");
  const auto update = Must(storage_.UpdateFolder(Path("set")));
  ASSERT_TRUE(update->replaces_a_set());
  const std::string name = Stage(*update, "new");
  Must(update->Lock());
  EXPECT_EQ(Published(), "old");
  Must(update->Commit({name}, name));
  EXPECT_EQ(Published(), "new");
  Must(update->Copy(name, "copy"));
  Must(update->Rename("copy", "moved"));
  EXPECT_EQ(Read("set/moved"), "new");
  EXPECT_FALSE(storage_.IsFile(Path("set/copy")));
}

TEST_P(EveryStorage, OfTwoUpdatesAtOnceTheSecondIsRefusedAndLeavesNothing) {
  for (const std::string text : {"first set", "second set"}) {
    const auto winner = Must(storage_.UpdateFolder(Path("set")));
    auto loser = Must(storage_.UpdateFolder(Path("set")));
    const std::string name = Stage(*winner, text);
    const std::string lost = Stage(*loser, "lost");
    const std::string lost_path = JoinPath(loser->staging_folder(), lost);
    Must(winner->Lock());
    Must(winner->Commit({name}, name));
    EXPECT_FALSE(loser->Lock().ok() && loser->Commit({lost}, lost).ok());
    loser.reset();
    EXPECT_EQ(Published(), text);
    EXPECT_FALSE(storage_.IsFile(lost_path));
  }
}

}  // namespace
}  // namespace oarlock
