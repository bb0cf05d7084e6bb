#include "table/table.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"

namespace oarlock {
namespace {

// The least work that is worth a thread.
constexpr size_t kKeysPerTask = 512;
constexpr size_t kAhead = RecordSet::kAhead;

// For one row's weights, while they are worked on as 32-bit floats.
float* WideWeights(size_t width) {
  thread_local std::vector<float> weights;
  if (weights.size() < width) weights.resize(width);
  return weights.data();
}

}  // namespace

Table::Table(std::string name, int width, const Optimizer& optimizer, uint64_t seed,
             float init_stddev, const RowPolicy& policy)
    : optimizer_(optimizer),
      policy_(policy),
      seed_(Mix64(Hash64(name, seed))),
      init_(seed, name, init_stddev),
      first_state_(optimizer.StateFloats(width)),
      rows_(std::move(name), {width, policy.format, optimizer.StateFloats(width),
                              RowDecay(optimizer.decay()), policy.tracks_use}) {
  optimizer.InitState(width, first_state_.data());
  if (!policy.tracks_use) return;
  sightings_ = std::make_unique<RecordSet>(rows_.name() + "@SIGHTINGS",
                                           RowLayout(0, WeightFormat::kFp32, 0, {}, true));
}

bool Table::WouldAdmit(uint64_t key) const {
  if (policy_.admit_after <= 1) return true;
  const uint32_t row = sightings_->Find(key);
  return row != 0 && sightings_->layout().Use((*sightings_)[row]).steps >= policy_.admit_after - 1;
}

OARLOCK_CLONED void Table::ReadRun(std::span<const uint64_t> keys, Missing missing, float* weights,
                                   uint32_t* rows) const {
  const RowLayout layout = rows_.layout();
  const size_t width = layout.width();
  // Rows that are asked for will be updated soon, so their state is wanted too.
  const size_t wanted_bytes = rows != nullptr ? layout.record_bytes() : layout.read_bytes();
  rows_.FindEach(
      keys, wanted_bytes, [&](size_t i, uint32_t row) __attribute__((always_inline)) {
        if (rows != nullptr) rows[i] = row;
        if (row != 0) {
          layout.ReadWeights(rows_[row], layout.DecayFactor(rows_[row], steps_),
                             weights + i * width);
        } else if (missing == Missing::kFirstWeights && WouldAdmit(keys[i])) {
          init_.Fill(keys[i], layout.width(), weights + i * width);
        } else {
          std::fill_n(weights + i * width, width, missing == Missing::kNans ? NAN : 0.0F);
        }
      });
}

void Table::Read(std::span<const uint64_t> keys, Missing missing, std::span<float> weights,
                 std::span<uint32_t> rows, ThreadPool& pool) const {
  OARLOCK_CHECK(weights.size() == keys.size() * width());
  pool.RunRanges(keys.size(), kKeysPerTask, [&](Range range) {
    ReadRun(keys.subspan(range.begin, range.size()), missing,
            weights.data() + range.begin * width(),
            rows.empty() ? nullptr : rows.data() + range.begin);
  });
}

void Table::UpdateRow(const Update& update, const float* gradient, float* weights,
                      char* record) const {
  if (!frozen_) {
    Update own = update;
    own.settings.shrink *= layout().DecayFactor(record, steps_);
    layout().StampDecay(record, steps_);
    if (update.clip_norm > 0)
      own.settings.gradient_scale *=
          update.ClipFactor(SumOfSquares({gradient, gradient + width()}));
    own.ApplyToMatrix(1, width(), gradient, weights, layout().State(record).data());
  }
  if (weights != RowRecord::Values(record)) layout().WriteWeights(weights, seed_, steps_, record);
  if (policy_.tracks_use) layout().Use(record).Count(steps_ + 1);
}

void Table::UpdateRows(const Update& update, std::span<float* const> rows,
                       const float* gradients) const {
  const bool is_narrow = policy_.format != WeightFormat::kFp32;
  const bool is_plain =
      !is_narrow && !frozen_ && !layout().decay().is_on() && update.clip_norm == 0;
  if (is_plain) update.ApplyToRows(rows, width(), gradients);
  if (is_plain && !policy_.tracks_use) return;
  float* wide = WideWeights(width());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kAhead < rows.size() && rows[i + kAhead] != nullptr)
      simd::Prefetch(RowRecord::Of(rows[i + kAhead]), rows_.record_bytes());
    if (rows[i] == nullptr) continue;
    char* record = RowRecord::Of(rows[i]);
    if (is_plain) {
      layout().Use(record).Count(steps_ + 1);
      continue;
    }
    if (is_narrow) layout().ReadWeights(record, 1, wide);
    UpdateRow(update, gradients + i * width(), is_narrow ? wide : rows[i], record);
  }
}

void Table::StartRecord(uint64_t key, uint32_t feature, RowUse use, char* record) const {
  RowRecord::WriteHeader(key, feature, record);
  std::ranges::copy(first_state_, layout().State(record).begin());
  layout().StampDecay(record, steps_);
  if (policy_.tracks_use) layout().Use(record) = use;
}

std::string Table::NewRecord(uint64_t key, uint32_t feature, std::span<const float> weights) const {
  std::string record(rows_.record_bytes(), '\0');
  StartRecord(key, feature, {policy_.admit_after, static_cast<uint32_t>(steps_)}, record.data());
  float* wide = WideWeights(width());
  std::fill(std::ranges::copy(weights, wide).out, wide + width(), 0.0F);
  layout().WriteWeights(wide, seed_, steps_, record.data());
  return record;
}

void Table::MakeRows(const Update& update, Range range, uint32_t first_row,
                     std::span<const uint64_t> keys, std::span<const uint32_t> features,
                     const float* gradients) const {
  float* wide = policy_.format != WeightFormat::kFp32 ? WideWeights(width()) : nullptr;
  for (size_t n = range.begin; n < range.end; ++n) {
    const auto [i, earlier_steps] = fresh_[n];
    char* record = rows_[static_cast<uint32_t>(first_row + n)];
    StartRecord(keys[i], features[i], {earlier_steps}, record);
    float* weights = wide != nullptr ? wide : RowRecord::Values(record);
    init_.Fill(keys[i], width(), weights);
    UpdateRow(update, gradients + size_t{i} * width(), weights, record);
  }
}

Status Table::Admit(std::span<const uint64_t> keys, std::span<const uint32_t> features) {
  RecordSet& seen = *sightings_;
  size_t admitted = 0;
  for (size_t n = 0; n < fresh_.size(); ++n) {
    if (n + kAhead < fresh_.size()) seen.PrefetchIndex(keys[fresh_[n + kAhead].position]);
    const uint32_t i = fresh_[n].position;
    uint32_t row = seen.Find(keys[i]);
    RowUse use = row != 0 ? seen.layout().Use(seen[row]) : RowUse();
    if (use.steps >= policy_.admit_after - 1) {
      fresh_[admitted++] = {i, use.steps};
      if (row != 0) seen.Remove(keys[i]);
      continue;
    }
    if (row == 0) {
      OARLOCK_ASSIGN(row, seen.Extend(1));
      seen.Index(keys[i], row);
    }
    seen.BeforeUpdate(row);
    RowRecord::WriteHeader(keys[i], features[i], seen[row]);
    use.Count(steps_ + 1);
    seen.layout().Use(seen[row]) = use;
  }
  fresh_.resize(admitted);
  return OkStatus();
}

Status Table::Apply(const Update& update, std::span<const uint64_t> keys,
                    std::span<const uint32_t> features, std::span<const uint32_t> rows,
                    std::span<const float> gradients, ThreadPool& pool) {
  OARLOCK_CHECK(gradients.size() == keys.size() * width());
  fresh_.resize(keys.size() + 1);
  size_t missing = 0;
  for (uint32_t i = 0; i < keys.size(); ++i) {
    fresh_[missing] = {i, 0};
    missing += rows[i] == 0 ? 1 : 0;
  }
  fresh_.resize(missing);
  // A resume may have lowered admit_after.
  if (policy_.admit_after > 1 || (sightings_ != nullptr && sightings_->size() > 0)) {
    OARLOCK_TRY(Admit(keys, features));
  }
  const size_t fresh = fresh_.size();
  OARLOCK_ASSIGN(const uint32_t first_row, rows_.Extend(fresh));
  values_.resize(keys.size());
  const bool changes_rows = !frozen_ || policy_.tracks_use;
  for (size_t i = 0; i < keys.size(); ++i) {
    const uint32_t later = rows[std::min(i + kAhead, rows.size() - 1)];
    if (later != 0 && !rows_.changes().HasChanged(later))
      simd::Prefetch(rows_[later], rows_.record_bytes());
    values_[i] = nullptr;
    if (rows[i] == 0 || !changes_rows) continue;
    rows_.BeforeUpdate(rows[i]);
    values_[i] = RowRecord::Values(rows_[rows[i]]);
  }

  const auto index_share = [&](int share, int shares) {
    const auto key = [&](size_t n) { return keys[fresh_[n].position]; };
    const auto is_mine = [&](size_t n) { return OwnerOf(PartitionOf(key(n)), shares) == share; };
    for (uint32_t n = 0; n < fresh; ++n) {
      if (n + kAhead < fresh && is_mine(n + kAhead)) rows_.PrefetchIndex(key(n + kAhead));
      if (is_mine(n)) rows_.Index(key(n), first_row + n);
    }
  };
  // Three kinds of task that touch different memory, each in as many shares as there are threads.
  const int shares =
      static_cast<int>(std::clamp<size_t>(keys.size() / kKeysPerTask, 1, pool.threads()));
  pool.Run(3 * shares, [&](int task, int) {
    const int share = task % shares;
    if (task < shares) {
      MakeRows(update, Range::Part(fresh, shares, share), first_row, keys, features,
               gradients.data());
    } else if (task < 2 * shares) {
      const Range range = Range::Part(keys.size(), shares, share);
      UpdateRows(update, std::span(values_).subspan(range.begin, range.size()),
                 gradients.data() + range.begin * width());
    } else {
      index_share(share, shares);
    }
  });
  ++steps_;
  if (policy_.max_idle_steps == 0) return OkStatus();
  RemoveIdle(*sightings_);
  if (!frozen_) RemoveIdle(rows_);
  return OkStatus();
}

// Each step sweeps a few partitions, so that all have their turn in an eighth of the limit.
void Table::RemoveIdle(RecordSet& records) {
  const size_t period = std::max<size_t>(policy_.max_idle_steps / 8, 1);
  const Range turn = Range::Part(kPartitions, period, steps_ % period);
  idle_.clear();
  for (auto partition = static_cast<int>(turn.begin); std::cmp_less(partition, turn.end);
       ++partition) {
    if (records.size(partition) == 0) continue;
    records.ForEach(partition, [&](const char* record) {
      if (records.layout().Use(record).IdleSteps(steps_) >= policy_.max_idle_steps)
        idle_.push_back(RowRecord::Key(record));
    });
  }
  for (const uint64_t key : idle_) records.Remove(key);
}

std::vector<RecordSet*> RecordSetsOf(const Tables& tables) {
  std::vector<RecordSet*> sets;
  for (const auto& table : tables) {
    sets.push_back(&table->rows());
    if (table->sightings() != nullptr) sets.push_back(table->sightings());
  }
  return sets;
}

}  // namespace oarlock
