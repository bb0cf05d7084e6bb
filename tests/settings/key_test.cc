// These walk the declarations, so a new key is tested without anyone remembering.
#include "settings/key.h"

#include "settings/checks.h"
#include "settings/defaults.h"
#include "settings/resume.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::HasSubstr;

// With one of each kind of section, and every default that needs no rule.
pb::Job FullJob() {
  pb::Job job;
  job.mutable_data()->add_dense()->set_name("price");
  pb::SparseColumn& item = *job.mutable_data()->add_sparse();
  item.set_name("item");
  item.mutable_optimizer();
  WriteOutDefaults(job);
  return job;
}

// Each call gets a job of its own, and one of that job's keys that holds values.
void ForEachKey(
    const std::function<void(pb::Job&, Section&, const KeyField&, const std::string&)>& test) {
  std::vector<std::string> names;
  pb::Job all = FullJob();
  Must(VisitKeys(all, [&](Section&, const KeyField& key, const std::string& name) {
    if (!HoldsSections(key) && key.name() != "name") names.push_back(name);
    return OkStatus();
  }));
  ASSERT_GT(names.size(), 100);
  for (const std::string& wanted : names) {
    SCOPED_TRACE(wanted);
    pb::Job job = FullJob();
    Must(VisitKeys(job, [&](Section& section, const KeyField& key, const std::string& name) {
      if (name == wanted) test(job, section, key, name);
      return OkStatus();
    }));
  }
}

// One that the key does not have now.
std::string AnotherValue(const Section& section, const KeyField& key) {
  std::vector<std::string> values = {"17", "18"};
  if (key.cpp_type() == KeyField::CPPTYPE_BOOL) values = {"true", "false"};
  if (key.enum_type() != nullptr) values = Spellings(key);
  return ValuesOf(section, key) == std::vector{values[0]} ? values[1] : values[0];
}

TEST(Keys, AreDescribedAndHaveDefaultsInTheirRanges) {
  ForEachKey([](pb::Job& job, Section& section, const KeyField& key, const std::string&) {
    const pb::Key& declared = Declared(key);
    EXPECT_THAT(declared.doc(), testing::EndsWith("."));
    EXPECT_EQ(declared.has_least(), declared.has_most() != declared.has_below());
    WriteOutDefault(section, key);
    Must(CheckRanges(job));
    EXPECT_EQ(HasWhatItNeeds(job, section, key), !declared.has_needs());
  });
}

TEST(Keys, ReadBackTheValuesThatTheySpell) {
  ForEachKey([](pb::Job&, Section& section, const KeyField& key, const std::string&) {
    const std::vector<std::string> values = {AnotherValue(section, key)};
    SetValues(section, key, values);
    EXPECT_EQ(ValuesOf(section, key), values);
  });
  EXPECT_EQ(Spelling(pb::ORDER_BY_PARTITION), "by_partition");
  EXPECT_EQ(Spelling(pb::WHEN_FULL_EVICT), "evict");
}

TEST(Keys, AreRefusedByNameOutsideTheirRanges) {
  ForEachKey([](pb::Job& job, Section& section, const KeyField& key, const std::string& name) {
    const pb::Key& declared = Declared(key);
    if (!declared.has_least()) return;
    const double step = declared.most() > 1e16 ? declared.most() : 1;  // 1 would be rounded away.
    const double above = declared.has_below() ? declared.below() : declared.most() + step;
    for (const double value : {declared.least() - step, above}) {
      SetValues(section, key, {std::to_string(value)});
      EXPECT_THAT(CheckRanges(job), IsMistake(name + " must be"));
    }
  });
}

TEST(Keys, ChangeOnAResumeOnlyAsDeclared) {
  ForEachKey([](pb::Job& job, Section& section, const KeyField& key, const std::string& name) {
    job.mutable_tables()->set_when_full(pb::WHEN_FULL_EVICT);  // So that the budget matters.
    job.mutable_data()->mutable_sparse(0)->set_frozen(false);
    const pb::Job saved = job;
    SetValues(section, key, {AnotherValue(section, key)});
    const bool is_in_free_section = name.starts_with("checkpoint.") ||
                                    name.starts_with("recovery.") ||
                                    name.starts_with("evaluation.");
    const pb::Key::Resume resume = is_in_free_section ? pb::Key::FREE : Declared(key).resume();
    if (resume == pb::Key::FIXED) {
      EXPECT_THAT(CheckSameJob(saved, job), IsMistake(name + " was "));
      return;
    }
    Must(CheckSameJob(saved, job));
    const std::vector<std::string> changes = ChangesToTraining(saved, job);
    ASSERT_EQ(changes.size(), resume == pb::Key::LATER_STEPS ? 1 : 0);
    for (const std::string& change : changes) EXPECT_THAT(change, HasSubstr(name));
  });
}

TEST(Keys, ThatDecideALayoutCannotComeOrGoOnAResume) {
  const pb::Job saved = FullJob();
  pb::Job job = saved;
  job.mutable_data()->mutable_sparse(0)->set_frozen(false);
  EXPECT_THAT(CheckSameJob(saved, job), IsMistake("'item': frozen was null and is false"));
  job.mutable_data()->add_sparse()->set_name("user");
  EXPECT_THAT(CheckSameJob(saved, job), IsMistake("data.sparse was [item] and is [item, user]"));
}

TEST(Recipe, LacksWhatOnlyChoosesRows) {
  pb::DataConfig data = FullJob().data();
  data.add_train("a.csv");
  data.mutable_sparse(0)->set_keep_ids(true);
  data.mutable_sparse(0)->set_max_length(3);
  const pb::DataConfig recipe = RecipeOf(data);
  EXPECT_TRUE(recipe.train().empty());
  EXPECT_FALSE(recipe.sparse(0).has_keep_ids());
  EXPECT_EQ(recipe.sparse(0).max_length(), 3);
}

}  // namespace
}  // namespace oarlock
