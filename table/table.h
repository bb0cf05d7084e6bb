#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "kernels/optimizer.h"
#include "table/record_set.h"
#include "table/row_init.h"

namespace oarlock {

// What the job's tables section means for one table. The last two need `tracks_use`.
struct RowPolicy {
  WeightFormat format = WeightFormat::kFp32;
  bool tracks_use = false;
  uint32_t admit_after = 1;
  uint32_t max_idle_steps = 0;  // 0 for no limit.
};

// One pserver's share of an embedding table: any 64-bit key may have a row. It owns those rows, and
// hands them out a batch at a time. Such a call may wait or fail, though with all rows in memory
// none does. A read that fails changes nothing. Const methods may run together; the others need the
// table alone.
class Table {
 public:
  // What a key with no row reads as. With kFirstWeights, one that the next Apply would not admit
  // reads as zeros.
  enum class Missing : uint8_t { kZeros, kFirstWeights };

  Table(std::string name, int width, const Optimizer& optimizer, uint64_t seed, float init_stddev,
        const RowPolicy& policy = {});

  // For a table from a checkpoint: the job's steps so far. Each Apply is one more.
  void SetSteps(int64_t steps) { steps_ = steps; }
  // From now on, Apply makes rows but changes no weight, and no row is evicted.
  void Freeze() { frozen_ = true; }

  // Gives `rows` the number of each key's row, or 0 if it has none.
  Status FindRows(std::span<const uint64_t> keys, std::span<uint32_t> rows, ThreadPool& pool) const;
  // Copies each key's weights to `weights`. Unless `rows` is empty, it is filled as by FindRows.
  Status ReadRows(std::span<const uint64_t> keys, Missing missing, std::span<float> weights,
                  std::span<uint32_t> rows, ThreadPool& pool) const;

  // Updates the rows of distinct `keys`, whose numbers in `rows` must have been found since the
  // last change. A key that is 0 there gets a row and its number, or one more sighting. Then idle
  // keys are removed. After an error the table is of no more use.
  Status Apply(const Update& update, std::span<const uint64_t> keys,
               std::span<const uint32_t> features, std::span<uint32_t> rows,
               std::span<const float> gradients, ThreadPool& pool);
  // Apply in pieces: ApplyPart for any number of sets of keys that have none in common, and then
  // EndStep. Only EndStep changes the numbers of rows, and only if the table `forgets`.
  Status ApplyPart(const Update& update, std::span<const uint64_t> keys,
                   std::span<const uint32_t> features, std::span<uint32_t> rows,
                   std::span<const float> gradients, ThreadPool& pool);
  void EndStep(ThreadPool& pool);
  bool forgets() const { return policy_.max_idle_steps > 0; }

  // In a table that does not forget, these give what ReadRows with kFirstWeights will give after
  // the next EndStep. The first is for keys that the step does not have. The second is for keys
  // that it has applied, with the numbers that ApplyPart left.
  Status ReadUntouched(std::span<const uint64_t> keys, std::span<float> weights,
                       std::span<uint32_t> rows, ThreadPool& pool) const;
  Status ReadApplied(std::span<const uint64_t> keys, std::span<const uint32_t> rows,
                     std::span<float> weights, ThreadPool& pool) const;

  // Rewind takes back the step that follows a Mark, with all that was removed since. If that
  // was too much for the journal, it fails with kAborted, and the table is of no more use.
  void Mark();
  Status Rewind();

  // A row as if it had just been admitted, with these as its first weights and zeros for the rest.
  std::string NewRecord(uint64_t key, uint32_t feature, std::span<const float> weights) const;

  const std::string& name() const { return rows_.name(); }
  int width() const { return layout().width(); }
  const RowLayout& layout() const { return rows_.layout(); }
  const Optimizer& optimizer() const { return optimizer_; }
  int64_t steps() const { return steps_; }
  bool frozen() const { return frozen_; }

  RecordSet& rows() { return rows_; }
  const RecordSet& rows() const { return rows_; }
  // The keys that wait for a row. Null unless use is tracked.
  RecordSet* sightings() const { return sightings_.get(); }

 private:
  // Reads as of the end of `steps` steps. It finds the rows, unless they are `known`.
  struct Reading {
    Missing missing;
    int64_t steps;
    const uint32_t* known = nullptr;
    uint32_t* found = nullptr;
  };
  void Read(std::span<const uint64_t> keys, const Reading& reading, std::span<float> weights,
            ThreadPool& pool) const;
  void ReadRun(std::span<const uint64_t> keys, const Reading& reading, float* weights) const;
  bool WouldAdmit(uint64_t key) const;
  // Leaves in `fresh_` the keys that get a row.
  Status Admit(std::span<const uint64_t> keys, std::span<const uint32_t> features);
  // All but the weights.
  void StartRecord(uint64_t key, uint32_t feature, RowUse use, char* record) const;
  // Writes the places of the rows' weights to `values_`. Unless `images` is null, it also copies
  // the records there, and returns the end of the copies.
  char* FetchRows(Range range, std::span<const uint32_t> rows, char* images);
  // Those of `fresh_` whose positions are in `range`. Fills in their `values_` and `rows`.
  void MakeRows(Range range, uint32_t first_row, std::span<const uint64_t> keys,
                std::span<const uint32_t> features, std::span<uint32_t> rows);
  void IndexRows(int share, int shares, uint32_t first_row, std::span<const uint64_t> keys);
  void UpdateRows(const Update& update, std::span<float* const> rows, const float* gradients) const;
  void UpdateRow(const Update& update, const float* gradient, char* record) const;
  void RemoveIdle(RecordSet& records, ThreadPool& pool);

  Optimizer optimizer_;
  RowPolicy policy_;
  uint64_t seed_;
  int64_t steps_ = 0;
  int64_t marked_steps_ = 0;
  bool frozen_ = false;
  RowInit init_;
  std::vector<float> first_state_;
  RecordSet rows_;
  std::unique_ptr<RecordSet> sightings_;

  // Scratch.
  struct Fresh {
    uint32_t position;  // Among the step's keys.
    uint32_t earlier_steps;
  };
  Picker missing_;
  std::vector<Fresh> fresh_;
  std::vector<float*> values_;  // For each key, or null if it has no row.
};

// In the order of the model's placement plan.
using Tables = std::vector<std::unique_ptr<Table>>;

// Each table's rows, and then any sightings of it.
std::vector<RecordSet*> RecordSetsOf(const Tables& tables);

}  // namespace oarlock
