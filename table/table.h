#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/thread_pool.h"
#include "kernels/optimizer.h"
#include "table/row_index.h"
#include "table/row_init.h"
#include "table/row_store.h"

namespace oarlock {

// A row as it lies in memory and in a checkpoint: key, feature id, weights, optimizer state.
struct RowRecord {
  static constexpr size_t kHeaderBytes = sizeof(uint64_t) + sizeof(uint32_t);

  static uint64_t Key(const char* record);
  static uint32_t Feature(const char* record);
  static float* Values(char* record) { return reinterpret_cast<float*>(record + kHeaderBytes); }
  static const float* Values(const char* record) { return Values(const_cast<char*>(record)); }
};

// One pserver's share of an embedding table: any 64-bit key may have a row. Const methods may run
// together; the others need the table alone.
class Table {
 public:
  // What a key with no row reads as.
  enum class Missing : uint8_t { kZeros, kFirstWeights };

  Table(std::string name, int width, const Optimizer& optimizer, uint64_t seed, float init_stddev);

  // Copies each key's weights to `weights`. If `rows` is not empty, it receives each key's row, or
  // null. A row's address holds as long as the table lives.
  void Read(std::span<const uint64_t> keys, Missing missing, std::span<float> weights,
            std::span<float*> rows, ThreadPool& pool) const;

  // Updates the rows of distinct `keys`, making those that are null in `rows`, which must be what
  // Read gave since the last change. After an error the table is as it was.
  Status Apply(const Update& update, std::span<const uint64_t> keys,
               std::span<const uint32_t> features, std::span<float* const> rows,
               std::span<const float> gradients, ThreadPool& pool);

  // Adds whole records, whose keys must be new.
  Status Import(std::string_view records);
  void ForEachRecord(int partition, absl::FunctionRef<void(std::string_view)> visit) const;

  const std::string& name() const { return name_; }
  int width() const { return width_; }
  size_t record_bytes() const { return store_.record_bytes(); }
  int64_t rows() const { return static_cast<int64_t>(store_.size()); }
  int64_t bytes() const;
  // Where the next `count` rows will go.
  std::span<char> SpareRows(size_t count) const { return store_.Spare(count); }

 private:
  void ReadRun(std::span<const uint64_t> keys, Missing missing, float* weights, float** rows) const;
  void Index(uint64_t key, uint32_t row);
  const RowIndex::Slot* HomeOf(uint64_t key) const;

  std::string name_;
  int width_;
  RowInit init_;
  RowStore store_;
  std::vector<RowIndex> partitions_;
  std::vector<float> first_state_;
  std::vector<uint32_t> fresh_;  // Scratch for Apply.
};

}  // namespace oarlock
