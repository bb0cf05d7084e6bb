// Which files an entry stands for. tests/cluster/test_s3.py has the same for S3.
#include "data/files/files.h"

#include <absl/strings/str_format.h>

#include "tests/support/check.h"
#include "tests/support/memory_storage.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using testing::ElementsAre;

class FolderTest : public testing::Test {
 protected:
  void Touch(const Names& names) const {
    for (const std::string& name : names) dir_.Write(name, "");
  }
  void Link(const std::string& name, const std::string& target) const {
    fs::create_symlink(target, Path(name));
  }
  void Commit(int version, const std::string& actions) const {
    dir_.Write(absl::StrFormat("t/_delta_log/%020d.json", version), actions);
  }
  std::string Path(const std::string& name) const { return Cat(dir_.path(), "/", name); }

  StatusOr<Names> Expand(const std::string& entry) const {
    OARLOCK_ASSIGN(Names files, FileFinder().Expand(Path(entry)));
    for (std::string& file : files) file.erase(0, dir_.path().size() + 1);
    return files;
  }

  TempDir dir_;
};

TEST_F(FolderTest, KeysAreFoundAsLocalFilesAre) {
  MemoryStorage keys;
  for (const std::string name :
       {"a/x.csv", "a/_y.csv", "a/.z", "a/b/x.csv", "_c/x.csv", "d[1]", "e/_temporary/0/x"}) {
    Touch({name});
    Must(keys.Replace("s3://bucket/" + name, "1"));
  }
  for (const std::string entry :
       {"a", "a/", "a//b", "*/x.csv", "a/*.csv", "a/*/*", "_*", "d[1]", "e", "f", "a/*.tsv"}) {
    const StatusOr<Names> local = Expand(entry);
    const StatusOr<Names> found = FileFinder(&keys).Expand("s3://bucket/" + entry);
    ASSERT_EQ(found.status().code(), local.status().code()) << entry;
    Names expected = local.value_or(Names());
    for (std::string& name : expected) name.insert(0, "s3://bucket/");
    EXPECT_EQ(found.value_or(Names()), expected) << entry;
  }
}

TEST_F(FolderTest, OnlyAPatternThatSpellsItOutFindsAHiddenName) {
  Touch({"a/x", "a/_y", "a/.z", "_b/x", "c"});
  EXPECT_THAT(Must(Expand("*")), ElementsAre("a/x", "c"));
  EXPECT_THAT(Must(Expand("*/")), ElementsAre("a/x"));
  EXPECT_THAT(Must(Expand("*/x")), ElementsAre("a/x"));
  EXPECT_THAT(Expand("?b/*"), IsMistake("no file matches"));
  EXPECT_THAT(Must(Expand("_*")), ElementsAre("_b/x"));
  EXPECT_THAT(Must(Expand("a/.*")), ElementsAre("a/.z"));
  EXPECT_THAT(Must(Expand("*/_y")), ElementsAre("a/_y"));
}

TEST_F(FolderTest, APatternWithALiteralPartFindsAFileThatStartsWithAnUnderscore) {
  Touch({"a.csv", "_b.csv", ".c.csv", "_d.csv/x.csv", "_SUCCESS", "_committed_1", "_metadata"});
  EXPECT_THAT(Must(Expand("*.csv")), ElementsAre("_b.csv", "a.csv"));
  EXPECT_THAT(Must(Expand("[!a]?*.csv")), ElementsAre("_b.csv"));
  for (const char* entry : {"*", "?*[a-z]", "*a*"})
    EXPECT_THAT(Must(Expand(entry)), ElementsAre("a.csv")) << entry;
  for (const char* entry : {"*S", "*_1", "*.csv/x.csv"})
    EXPECT_THAT(Expand(entry), IsMistake("no file matches")) << entry;
}

TEST_F(FolderTest, AGlobThatEndsInANameIsRefusedWhileOneOfItsFoldersIsWritten) {
  Touch({"t/1/part-0", "t/2/_temporary/0/task_1/part-0"});
  EXPECT_THAT(Expand("t/*/part-0"), IsMistake("t/2/ is still being written"));
  Touch({"t/2/part-0"});
  EXPECT_THAT(Expand("t/*/part-0"), IsMistake("t/2/ is still being written"));
}

TEST_F(FolderTest, AnExcludedFolderIsListedAsFarAsItCanBe) {
  Touch({"t/1/x", "t/2/x", "t/2/_temporary/0/y", "t/3/.hoodie/x"});
  FileFinder finder;
  finder.ForgiveFolders({Path("t/2/_temporary"), Path("t/3")});
  EXPECT_THAT(finder.Expand(Path("t")), IsMistake("still being written"));
  finder.ForgiveFolders({Path("t/[23]")});
  for (const char* entry : {"t", "t/*/*", "t/*/x"})
    EXPECT_THAT(Must(finder.Expand(Path(entry))), ElementsAre(Path("t/1/x"), Path("t/2/x")));
  EXPECT_TRUE(NamesAnything(Path("t/2")) && NamesAnything(Path("t/3")));
  EXPECT_FALSE(NamesAnything(Path("t/4")));
  FileFinder strict;
  EXPECT_TRUE(strict.NamesAnything(Path("t/2")) && !strict.NamesAnything(Path("t/4")));
  EXPECT_THAT(strict.Expand(Path("t/2")), IsMistake("still being written"));
}

TEST_F(FolderTest, LinksAreFollowedOnceAndNeverSkipped) {
  Touch({"logs/1/x"});
  Link("logs/latest", "1");
  EXPECT_THAT(Must(Expand("logs")), ElementsAre("logs/1/x"));
  Link("logs/2", "unmounted");
  EXPECT_THAT(Must(Expand("logs")), ElementsAre("logs/1/x", "logs/2"));
  EXPECT_THAT(Expand("logs/*/x"), IsMistake("cannot follow the link " + Path("logs/2")));
  Link("logs/1/up", "..");
  EXPECT_THAT(Expand("logs"), IsMistake("logs/1/up/ leads back"));
}

TEST_F(FolderTest, AFolderThatIsBeingWrittenIsRefused) {
  Touch({"a/b/part-0", "a/b/_temporary/0/task_1/part-1"});
  for (const char* entry : {"a", "a/b", "a/*/part-*", "a/b/_temporary"})
    EXPECT_THAT(Expand(entry), IsMistake("a/b/ is still being written")) << entry;
  EXPECT_THAT(Must(Expand("a/b/part-0")), ElementsAre("a/b/part-0"));
  // An append leaves the last job's mark in place.
  Touch({"a/b/_SUCCESS"});
  EXPECT_THAT(Expand("a"), IsMistake("still being written"));
  fs::remove(Path("a/b/_temporary/0/task_1/part-1"));
  EXPECT_THAT(Must(Expand("a")), ElementsAre("a/b/part-0"));
  fs::remove(Path("a/b/_SUCCESS"));
  EXPECT_THAT(Expand("a"), IsMistake("still being written"));
}

TEST_F(FolderTest, AWriteByPartitionsSpoilsOnlyItsOwn) {
  Touch({"day=1/h=0/x", "day=2/h=0/x", "day=2/h=1/x",
         "_temporary/0/_temporary/attempt_1/day=2/h=1/y"});
  EXPECT_THAT(Must(Expand("day=1")), ElementsAre("day=1/h=0/x"));
  EXPECT_THAT(Must(Expand("day=2/h=0")), ElementsAre("day=2/h=0/x"));
  for (const char* entry : {"day=2", "day=2/h=1/*", "day=*"})
    EXPECT_THAT(Expand(entry), IsMistake("still being written")) << entry;
}

TEST_F(FolderTest, ADeltaTableIsWhatItsLogSays) {
  Touch({"t/p=1/old", "t/p=1/a:b", "t/p=2/gone", "t/_q=1/x", "t/metadata/v1.metadata.json"});
  Commit(0, R"({"commitInfo": {}}
               {"add": {"path": "p=1/old"}}
               {"add": {"path": "p=2/gone"}}
               {"add": {"path": "_q=1/x", "deletionVector": {"storageType": "u"}}})");
  Commit(1, R"({"add": {"path": "p=1/a%3Ab", "deletionVector": null}}
               {"add": {"path": "_q=1/x"}}
               {"add": {"path": "p=3/lost"}}
               {"remove": {"path": "_q=1/x"}}
               {"remove": {"path": "p=1/old"}}
               {"remove": {"path": "p=2/gone"}})");
  // A file that the folder has lost is listed, so that reading it fails.
  EXPECT_THAT(Must(Expand("")), ElementsAre("t/_q=1/x", "t/p=1/a:b", "t/p=3/lost"));
  Link("day", "t/p=1");
  EXPECT_THAT(Must(Expand("day/*")), ElementsAre("day/a:b"));
  EXPECT_THAT(Must(Expand("t/p=1/a:b")), ElementsAre("t/p=1/a:b"));
  EXPECT_THAT(Expand("t/p=1/old"), IsMistake("no part of the latest version"));
  EXPECT_THAT(Expand("t/p=2"), IsMistake("holds no data file"));
}

TEST_F(FolderTest, ADeltaTableThatWouldBeMisreadIsRefused) {
  Touch({"t/x"});
  Commit(0, R"({"add": {"path": "x"}})");
  for (const auto& [actions, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"add": {"path": "x", "deletionVector": {}}})", "'deletionVectors'"},
           {R"({"metaData": {"schemaString": "delta.columnMapping.physicalName"}})",
            "'columnMapping'"},
           {R"({"protocol": {"minReaderVersion": 3, "readerFeatures": ["new"]}})", "'new'"},
           {R"({"protocol": {"minReaderVersion": 4}})", "version 4"},
           {R"({"add": {"path": "s3://other/x"}})", "outside its folder"},
           {R"({"add": {"path": "../x"}})", "outside its folder"},
           {R"({"add": {"path": 1}})", "damaged"},
           {R"({"remove": {"pa)", "damaged"},
           {"", "damaged"}}) {
    Commit(1, actions);
    EXPECT_THAT(Expand("t"), IsMistake("is a Delta Lake table")) << actions;
    EXPECT_THAT(Expand("t/*"), IsMistake(cause));
  }
  Commit(1, "{}");
  Commit(3, "{}");
  EXPECT_THAT(Expand("t"), IsMistake("lacks the commit of version 2"));
}

TEST_F(FolderTest, OtherTablesAreRefusedFromAboveAndFromWithin) {
  for (const auto& [mark, name] : {std::pair{".hoodie/hoodie.properties", "Hudi"},
                                   {"metadata/00001-ab.gz.metadata.json", "Iceberg"},
                                   {"_spark_metadata/0", "Structured Streaming"}}) {
    fs::remove_all(Path("t"));
    Touch({"t/data/p=1/x", Cat("t/", mark)});
    for (const char* entry : {"", "t", "t/data/p=1", "*/data/*/*", "t/data/p=1/x"})
      EXPECT_THAT(Expand(entry), IsMistake(name)) << entry;
  }
  Touch({"u/data/x", "u/metadata/columns.metadata.json"});
  EXPECT_THAT(Must(Expand("u/data")), ElementsAre("u/data/x"));
}

}  // namespace
}  // namespace oarlock
