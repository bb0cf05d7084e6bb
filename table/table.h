#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/thread_pool.h"
#include "kernels/optimizer.h"
#include "table/changes.h"
#include "table/row_decay.h"
#include "table/row_index.h"
#include "table/row_init.h"
#include "table/row_record.h"
#include "table/row_store.h"

namespace oarlock {

// One pserver's share of an embedding table: any 64-bit key may have a row. Const methods may run
// together; the others need the table alone.
class Table {
 public:
  // What a key with no row reads as.
  enum class Missing : uint8_t { kZeros, kFirstWeights, kNans };

  Table(std::string name, int width, const Optimizer& optimizer, uint64_t seed, float init_stddev);

  // For a table from a checkpoint: the job's steps so far. Each Apply is one more.
  void SetSteps(int64_t steps) { steps_ = steps; }
  // From now on, Apply makes rows but changes none.
  void Freeze() { frozen_ = true; }

  // Copies each key's weights to `weights`. If `rows` is not empty, it receives the number of each
  // key's row, or 0. A row keeps its number as long as the table lives.
  void Read(std::span<const uint64_t> keys, Missing missing, std::span<float> weights,
            std::span<uint32_t> rows, ThreadPool& pool) const;

  // Updates the rows of distinct `keys`, making those that are 0 in `rows`, which must be what
  // Read gave since the last change. After an error the table is as it was.
  Status Apply(const Update& update, std::span<const uint64_t> keys,
               std::span<const uint32_t> features, std::span<const uint32_t> rows,
               std::span<const float> gradients, ThreadPool& pool);

  // Both take records from a checkpoint, which count as unchanged. Import needs new keys.
  Status Import(std::string_view records);
  Status Overlay(std::string_view records, Tally& replaced);
  void ForEachRecord(int partition, absl::FunctionRef<void(std::string_view)> visit) const;

  // Freezes all rows, or the changed ones, as they are now. Until EndCut or the next cut, TakeSlice
  // gives each partition once, whatever was applied since.
  void Cut(bool only_changed) { changes_.Cut(only_changed); }
  Slice TakeSlice(int partition);
  void EndCut() { changes_.EndCut(); }
  const Changes& changes() const { return changes_; }

  const std::string& name() const { return name_; }
  int width() const { return width_; }
  const Optimizer& optimizer() const { return optimizer_; }
  size_t record_bytes() const { return store_.record_bytes(); }
  int64_t rows() const { return static_cast<int64_t>(store_.size()); }
  int64_t bytes() const;
  // Where the next `count` rows will go.
  std::span<char> SpareRows(size_t count) const { return store_.Spare(count); }

 private:
  void ReadRun(std::span<const uint64_t> keys, Missing missing, float* weights,
               uint32_t* rows) const;
  void UpdateRows(const Update& update, std::span<float* const> rows, const float* gradients) const;
  char* EndOf(float* row) const {
    return reinterpret_cast<char*>(row) - RowRecord::kHeaderBytes + record_bytes();
  }
  uint32_t Find(uint64_t key) const;
  void Index(uint64_t key, uint32_t row);
  const RowIndex::Slot* HomeOf(uint64_t key) const;

  std::string name_;
  int width_;
  Optimizer optimizer_;
  RowDecay decay_;
  int64_t steps_ = 0;
  bool frozen_ = false;
  RowInit init_;
  RowStore store_;
  std::vector<RowIndex> partitions_;
  std::vector<float> first_state_;
  Changes changes_;
  // Scratch.
  std::vector<uint32_t> fresh_;
  std::vector<float*> values_;
};

}  // namespace oarlock
