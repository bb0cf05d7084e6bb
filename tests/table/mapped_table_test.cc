#include "table/mapped_table.h"

#include <map>

#include "base/hash.h"
#include "checkpoint/sorted_rows.h"
#include "kernels/registry.h"
#include "models/zoo.h"
#include "table/row_encoding.h"
#include "table/tablet.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

constexpr int kWidth = 11;
using Rows = std::map<uint64_t, std::vector<float>>;

std::vector<float> RandomRow(Random& random) {
  std::vector<float> row(kWidth);
  const float size = std::ldexp(1.0F, static_cast<int>(random.Below(30)) - 22);
  for (float& weight : row) weight = random.Uniform(-size, size);
  return row;
}

pb::ExportedTable Write(const std::string& dir, const Rows& rows, RowEncoding encoding) {
  pb::ExportedTable desc;
  desc.set_variable("v");
  desc.set_width(kWidth);
  desc.set_rows(std::ssize(rows));
  desc.set_encoding(encoding);
  LocalStorage storage;
  MappedTableWriter writer = Must(MappedTableWriter::Create(storage, dir, "id", "t", desc));
  std::map<uint64_t, uint64_t> by_mix;
  for (const auto& [key, row] : rows) by_mix[Mix64(key)] = key;
  for (const auto& [mix, key] : by_mix) Must(writer.Add(key, rows.at(key).data()));
  return Must(writer.Finish());
}

StatusOr<std::unique_ptr<MappedTable>> Open(const std::string& dir, const std::string& id,
                                            const pb::ExportedTable& desc) {
  LocalStorage storage;
  return MappedTable::Open(storage, dir, id, desc);
}

TEST(MappedTable, GivesEachRowWithinItsEncodingsErrorAndZerosForOtherKeys) {
  Random random({1});
  for (const RowEncoding encoding :
       {pb::ExportedTable::FP32, pb::ExportedTable::FP16, pb::ExportedTable::INT8}) {
    for (const size_t count : {0, 1, 5, 3000}) {
      Rows rows;
      if (count > 1) rows = {{0, RandomRow(random)}, {UINT64_MAX, std::vector<float>(kWidth)}};
      while (rows.size() < count) rows[random.Next()] = RandomRow(random);
      const TempDir dir;
      const auto table = Must(Open(dir.path(), "id", Write(dir.path(), rows, encoding)));
      std::vector<uint64_t> keys = {17};
      for (const auto& [key, row] : rows) keys.insert(keys.end(), {key, key ^ 2});
      std::vector<float> read(keys.size() * kWidth, NAN);
      std::vector<uint8_t> found(keys.size(), 2);
      Must(table->Read(keys, read.data(), found.data()));
      for (size_t i = 0; i < keys.size(); ++i) {
        ASSERT_EQ(found[i], rows.count(keys[i]));
        const std::vector<float> row =
            rows.contains(keys[i]) ? rows[keys[i]] : std::vector<float>(kWidth);
        const float largest = std::max(std::ranges::max(row), -std::ranges::min(row));
        for (int k = 0; k < kWidth; ++k) {
          const float errors[] = {0, std::max(std::abs(row[k]) / 2048, 0x1p-25F), largest / 253.9F};
          ASSERT_NEAR(read[i * kWidth + k], row[k], errors[encoding]) << encoding << " " << count;
        }
      }
    }
  }
}

TEST(MappedTable, AWrongIndexWithTheRightChecksumReadsNothingOutsideTheFiles) {
  Random random({2});
  Rows rows;
  for (uint64_t key = 0; key < 100; ++key) rows[key] = std::vector<float>(kWidth, 1);
  const TempDir dir;
  pb::ExportedTable desc = Write(dir.path(), rows, pb::ExportedTable::FP32);
  LocalStorage storage;
  std::string index = Must(storage.ReadAll(dir.path() + "/t.index"));
  for (size_t i = 64; i < index.size(); i += 1 + random.Below(9))
    index[i] = static_cast<char>(random.Next());
  dir.Write("t.index", index);
  desc.mutable_index()->set_block_checksums(0, Hash64(index));
  const auto table = Must(Open(dir.path(), "id", desc));
  std::vector<float> read(100 * kWidth, NAN);
  Must(table->Read(table->keys(), read.data(), nullptr));
  EXPECT_THAT(read, testing::Each(testing::AnyOf(0, 1)));
  EXPECT_THAT(Open(dir.path(), "other", desc), Fails(StatusCode::kDataLoss, "variable 'v': "));
}

TEST(MappedTable, DamageFailsOnlyTheKeysThatNeedItsBlock) {
  Random random({4});
  Rows rows;
  while (rows.size() < 40000) rows[random.Next()] = RandomRow(random);
  const TempDir dir;
  const pb::ExportedTable desc = Write(dir.path(), rows, pb::ExportedTable::FP32);
  pb::ExportedTable without_blocks = desc;
  for (pb::ExportedFile* file : {without_blocks.mutable_index(), without_blocks.mutable_keys(),
                                 without_blocks.mutable_values()}) {
    file->clear_block_checksums();
  }
  Must(Open(dir.path(), "id", without_blocks));
  for (const std::string name : {"t.index", "t.keys", "t.values"}) {
    const std::string whole = Must(LocalStorage().ReadAll(dir.path() + "/" + name));
    // A row, a bucket or an index entry may lie across the border of two blocks.
    for (const size_t place : {kCheckedBlockBytes - 1, kCheckedBlockBytes, whole.size() - 1}) {
      std::string damaged = whole;
      damaged[place] ^= 1;
      dir.Write(name, damaged);
      const auto is_named = Fails(StatusCode::kDataLoss, name + " is damaged");
      EXPECT_THAT(Open(dir.path(), "id", without_blocks), is_named);
      const auto table = Must(Open(dir.path(), "id", desc));
      size_t refused = 0;
      std::vector<float> read(kWidth);
      for (const auto& [key, row] : rows) {
        // Each refusal reads its block again.
        if (refused > 20 && random.Below(100) > 0) continue;
        const Status status = table->Read({&key, 1}, read.data(), nullptr);
        if (status.ok()) {
          ASSERT_EQ(read, row);
        } else {
          ASSERT_THAT(status, is_named);
          ++refused;
        }
      }
      EXPECT_GT(refused, 0);
      EXPECT_THAT(table->Verify(), is_named);
    }
    dir.Write(name, whole);
  }
}

TEST(MappedTable, AFileThatIsCutAfterOpeningIsAnErrorAtItsFirstUse) {
  Rows rows;
  for (uint64_t key = 0; key < 5000; ++key) rows[key] = std::vector<float>(kWidth, 1);
  const TempDir dir;
  const auto table = Must(Open(dir.path(), "id", Write(dir.path(), rows, pb::ExportedTable::FP32)));
  std::filesystem::resize_file(dir.path() + "/t.values", 100);
  std::vector<float> read(5000 * kWidth);
  EXPECT_THAT(table->Read(table->keys(), read.data(), nullptr),
              Fails(StatusCode::kDataLoss, "t.values is damaged"));
}

TEST(MappedTable, AWeightBeyondFp16IsRefused) {
  const float weight = -70000;
  char encoded[2];
  EXPECT_THAT(EncodeRow(pb::ExportedTable::FP16, &weight, 1, encoded),
              IsMistake("too large for fp16"));
}

TEST(SortedRows, LaterLayersWinWhateverTheBufferAndEvenIfThePartsAreRemoved) {
  Random random({3});
  const TempDir dir;
  LocalStorage storage;
  pb::Manifest manifest;
  pb::Job& job = *manifest.mutable_job();
  job.mutable_data()->add_sparse()->set_name("a");
  job.mutable_model()->set_type("dnn");
  job.mutable_model()->set_embedding_dim(kWidth);
  job.mutable_optimizer()->mutable_sparse()->set_type("rowwise_adagrad");
  *manifest.mutable_model() = Must(BuildModel(BuiltinOps(), job));
  const RowLayout layout(kWidth, WeightFormat::kFp32, 1, {}, false);
  Rows expected;
  for (int layer = 0; layer < 3; ++layer) {
    std::map<int, Rows> partitions;
    for (int i = 0; i < 3000; ++i) {
      const uint64_t key = random.Below(6000);
      partitions[TabletOf(key)][key] = RandomRow(random);
    }
    PartWriter writer = Must(PartWriter::Create(storage, dir.path(), Cat("part", layer), layer));
    for (const auto& [partition, rows] : partitions) {
      Slice slice;
      // Some of these come back in the same layer.
      for (uint64_t key = layer; key < 6000 && layer > 0; key += 7) {
        if (TabletOf(key) == partition && expected.erase(key) > 0) slice.removed.push_back(key);
      }
      slice.replaced.records = std::ssize(slice.removed);
      for (const auto& [key, row] : rows) {
        // A key, a feature, the weights, and one float of state.
        std::string record(12 + (kWidth + 1) * sizeof(float), '\0');
        std::memcpy(record.data(), &key, sizeof(key));
        std::memcpy(record.data() + 12, row.data(), kWidth * sizeof(float));
        slice.records += record;
        slice.replaced.records += expected.insert_or_assign(key, row).second ? 0 : 1;
      }
      writer.AddSlice("embedding", layout, partition, slice);
    }
    *manifest.add_parts() = Must(writer.Finish(/*sync=*/false));
  }
  SortedRows sorted = Must(SortedRows::Open(storage, dir.path(), manifest));
  ASSERT_EQ(std::filesystem::remove_all(dir.path() + "/parts"), 4);
  EXPECT_EQ(sorted.Count("embedding"), expected.size());
  for (const size_t buffer_bytes : {200, 1 << 20}) {
    Rows found;
    std::vector<uint64_t> order;
    Must(sorted.ForEach("embedding", buffer_bytes, [&](uint64_t key, const float* weights) {
      order.push_back(Mix64(key));
      found[key].assign(weights, weights + kWidth);
      return OkStatus();
    }));
    EXPECT_TRUE(std::ranges::is_sorted(order));
    EXPECT_EQ(order.size(), expected.size());
    EXPECT_TRUE(found == expected);
  }
}

}  // namespace
}  // namespace oarlock
