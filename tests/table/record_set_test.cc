#include "table/record_set.h"

#include <cstring>
#include <map>
#include <set>

#include "tests/support/check.h"

namespace oarlock {
namespace {

using Values = std::map<uint64_t, float>;

const RowLayout& OneFloat() {
  static const RowLayout layout(1, WeightFormat::kFp32, 0, {}, false);
  return layout;
}

Values ValuesOf(const RecordSet& set) {
  Values values;
  for (int tablet = 0; tablet < kTablets; ++tablet) {
    set.ForEach(tablet, [&](const char* record) {
      values[RowRecord::Key(record)] = *RowRecord::Values(record);
    });
  }
  EXPECT_EQ(set.size(), values.size());
  return values;
}

class RecordSetTest : public testing::Test {
 protected:
  void Put(uint64_t key) {
    uint32_t row = set_.Find(key);
    ASSERT_EQ(row != 0, expected_.contains(key));
    if (row == 0) set_.Index(key, row = Must(set_.Extend(1)));
    set_.BeforeUpdate(row);
    RowRecord::WriteHeader(key, 0, set_[row]);
    expected_[key] = *RowRecord::Values(set_[row]) = random_.Uniform(0, 1);
    changed_.insert(key);
  }

  void Remove(uint64_t key) {
    if (expected_.erase(key) > 0) set_.Remove(key);
    changed_.erase(key);
  }

  void Churn(int count, uint64_t keys) {
    for (int i = 0; i < count; ++i) {
      const uint64_t key = random_.Below(keys);
      random_.Below(3) == 0 ? Remove(key) : Put(key);
    }
  }

  // A step that updates or creates some rows and removes others, and is then taken back.
  void ChurnAndRewind(uint64_t keys) {
    const Values before = expected_;
    std::set<uint64_t> changed = changed_;
    Journal& journal = set_.journal();
    journal.Begin();
    const uint64_t first = random_.Below(keys);
    for (uint64_t key = first; key < first + 20; ++key) {
      if (const uint32_t row = set_.Find(key); row != 0) {
        std::memcpy(journal.RoomForUpdated(set_.record_bytes()), set_[row], set_.record_bytes());
      } else {
        journal.NoteCreated(key);
      }
      Put(key);
    }
    for (uint64_t key = first + 10; key < first + 30; ++key) Remove(key);
    Must(set_.Rewind());
    EXPECT_TRUE(ValuesOf(set_) == before);
    for (uint64_t key = first; key < first + 30; ++key) {
      if (before.contains(key)) changed.insert(key);
    }
    expected_ = before;
    changed_ = changed;
  }

  RecordSet set_{"t", OneFloat()};
  Random random_{1};
  Values expected_;
  std::set<uint64_t> changed_;  // Since the last cut.
};

TEST_F(RecordSetTest, AgreesWithAMapAsItGrowsAndShrinks) {
  EXPECT_EQ(set_.bytes(), 0);
  for (int tablet = 0; tablet < kTablets; ++tablet) set_.Fit(tablet, /*more=*/1);
  const int64_t empty_bytes = set_.bytes();
  Churn(300000, 250000);
  EXPECT_TRUE(ValuesOf(set_) == expected_);
  EXPECT_GT(set_.bytes(), set_.size() * set_.record_bytes() + 3 * empty_bytes);
  for (uint64_t key = 100; key < 250000; ++key) Remove(key);
  for (int tablet = 0; tablet < kTablets; ++tablet) set_.Fit(tablet);
  EXPECT_TRUE(ValuesOf(set_) == expected_);
  EXPECT_LE(set_.bytes(), set_.size() * set_.record_bytes() + 2 * empty_bytes);
}

TEST_F(RecordSetTest, ACutStaysAsItWasWhileRowsChangeAndIncrementsAddUpToIt) {
  constexpr uint64_t kKeys = 3000;
  Churn(6000, kKeys);
  std::unique_ptr<RecordSet> restored;
  size_t removals = 0;
  for (int round = 0; round < 24; ++round) {
    const bool is_base = round % 6 == 0;
    if (is_base) restored = std::make_unique<RecordSet>("t", OneFloat());
    Churn(static_cast<int>(random_.Below(500)), kKeys);
    const Values at_cut = expected_;
    const size_t changed_rows = std::exchange(changed_, {}).size();
    EXPECT_EQ(set_.changes().changed_rows(), changed_rows);
    set_.Cut(/*only_changed=*/!is_base);
    size_t bytes = 0;
    for (int tablet = 0; tablet < kTablets; ++tablet) {
      if (tablet % 100 == 0) Churn(60, kKeys);
      if (tablet % 300 == 0) ChurnAndRewind(kKeys);
      const Slice slice = set_.TakeSlice(tablet);
      Tally replaced;
      restored->Strike(slice.removed, replaced);
      Must(restored->Overlay(slice.records, replaced));
      ASSERT_TRUE(replaced == slice.replaced) << "round " << round;
      bytes += slice.records.size();
      removals += slice.removed.size();
    }
    EXPECT_EQ(set_.changes().copied_bytes(), 0);
    EXPECT_EQ(bytes / set_.record_bytes(), is_base ? at_cut.size() : changed_rows);
    ASSERT_TRUE(ValuesOf(*restored) == at_cut) << "round " << round;
  }
  EXPECT_GT(removals, 1000);
}

TEST(Journal, ItLetsGoOfAStepThatRemovesTooMuch) {
  RecordSet set("t", RowLayout(1 << 16, WeightFormat::kFp32, 0, {}, false));
  const uint32_t rows = Journal::kMostRemovedBytes / set.record_bytes() + 1;
  Must(set.Extend(rows));
  for (uint32_t row = 1; row <= rows; ++row) {
    RowRecord::WriteHeader(row, 0, set[row]);
    set.Index(row, row);
  }
  for (const uint32_t removed : {rows - 1, rows}) {
    set.journal().Begin();
    for (uint64_t key = 1; key <= removed; ++key) set.Remove(key);
    EXPECT_EQ(set.journal().removed().empty(), removed == rows);
    EXPECT_EQ(set.Rewind().code(), removed == rows ? StatusCode::kAborted : StatusCode::kOk);
    EXPECT_EQ(set.size(), removed == rows ? 0 : rows);
  }
}

TEST(RowIndex, ItHasNoSlotsOfItsOwnBeforeItsFirstRow) {
  std::atomic<int64_t> bytes = 0;
  RowIndex used(32, &bytes);
  RowIndex unused(32, &bytes);
  unused.Fit(0);
  EXPECT_EQ(bytes, 0);
  used.Insert(/*tag=*/7, /*row=*/1);
  EXPECT_EQ(bytes, 32 * sizeof(RowIndex::Slot));
  used.Fit(1000);
  EXPECT_EQ(bytes, used.slots().size_bytes());
  EXPECT_EQ(used.Seek(used.Home(7), 7)->row, 1);
  EXPECT_EQ(unused.Seek(unused.Home(7), 7)->row, 0);
}

// A checkpoint has its records in the order of an index.
TEST(RowIndex, OnceItIsFittedEntriesInOrderStayNearTheirHomes) {
  constexpr uint32_t kRows = 20000;
  std::atomic<int64_t> bytes = 0;
  RowIndex index(32, &bytes);
  index.Fit(kRows);
  const size_t slots = index.slots().size();
  const auto tag = [](uint32_t row) { return row * (UINT32_MAX / kRows); };
  for (uint32_t row = 1; row <= kRows; ++row) {
    index.Insert(tag(row), row);
    ASSERT_EQ(index.Home(tag(row))->row, row);
  }
  for (uint32_t row = 1; row < kRows; ++row) index.Erase(index.Home(tag(row)));
  EXPECT_EQ(index.slots().size(), slots);
  index.Fit(0);
  EXPECT_EQ(index.slots().size(), 32);
  EXPECT_EQ(index.Home(tag(kRows))->row, kRows);
}

TEST_F(RecordSetTest, KeysThatComeAndGoBetweenTwoCutsLeaveNoTrace) {
  set_.Cut(/*only_changed=*/false);
  for (uint64_t key = 0; key < 5000; ++key) {
    Put(key);
    Remove(key - 100);
  }
  set_.Cut(/*only_changed=*/true);
  for (int tablet = 0; tablet < kTablets; ++tablet)
    ASSERT_THAT(set_.TakeSlice(tablet).removed, testing::IsEmpty());
}

}  // namespace
}  // namespace oarlock
