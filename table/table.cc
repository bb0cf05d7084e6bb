#include "table/table.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"
#include "kernels/cpu/with_width.h"

namespace oarlock {
namespace {

// The least work that is worth a thread.
constexpr size_t kKeysPerTask = 512;
// Rows that are fetched, copied and updated together, while they are in the first-level cache.
constexpr size_t kKeysPerBlock = 64;
constexpr size_t kAhead = RecordSet::kAhead;
// In place of a step, for a row's first weights.
constexpr int64_t kFirstRounding = -1;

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
      rows_(std::move(name),
            {width, policy.format, optimizer.StateFloats(width),
             RowDecay(optimizer.decay(), optimizer.has_table_l2()), policy.tracks_use}) {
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

OARLOCK_CLONED void Table::ReadRun(std::span<const uint64_t> keys, const Reading& reading,
                                   float* weights) const {
  const auto [missing, steps, known, found] = reading;
  const auto read = [&, missing = missing, known = known, found = found](
                        auto width, size_t bytes, auto copy) __attribute__((always_inline)) {
    const auto visit = [=, this](size_t i, uint32_t row, const char* record)
                           __attribute__((always_inline)) {
                             if (found != nullptr) found[i] = row;
                             if (row != 0) {
                               copy(record, weights + i * width, width);
                             } else if (missing == Missing::kFirstWeights && WouldAdmit(keys[i])) {
                               init_.Fill(keys[i], width, weights + i * width);
                             } else {
                               std::fill_n(weights + i * width, static_cast<size_t>(width), 0.0F);
                             }
                           };
    if (known == nullptr) {
      rows_.FindEach(keys, bytes, visit);
      return;
    }
    for (size_t i = 0; i < keys.size(); ++i)
      visit(i, known[i], known[i] != 0 ? rows_[known[i]] : nullptr);
  };
  const size_t width = layout().width();
  if (layout().format() != WeightFormat::kFp32 || layout().decay().is_on()) {
    read(width, layout().read_bytes(),
         [this, steps = steps](const char* record, float* to, size_t) {
           layout().ReadWeights(record, layout().DecayFactor(record, steps), to);
         });
    return;
  }
  WithWidth<1, 16, 17>(width, [&](auto w) __attribute__((always_inline)) {
    read(w, RowRecord::kHeaderBytes + w * sizeof(float),
         [](const char* record, float* to, auto count) __attribute__((always_inline)) {
           simd::Scale(to, RowRecord::Values(record), 1, count);
         });
  });
}

void Table::Read(std::span<const uint64_t> keys, const Reading& reading, std::span<float> weights,
                 ThreadPool& pool) const {
  OARLOCK_CHECK(weights.size() == keys.size() * width());
  pool.RunRanges(keys.size(), kKeysPerTask, [&](Range range) {
    Reading own = reading;
    if (own.known != nullptr) own.known += range.begin;
    if (own.found != nullptr) own.found += range.begin;
    ReadRun(keys.subspan(range.begin, range.size()), own, weights.data() + range.begin * width());
  });
}

Status Table::FindRows(std::span<const uint64_t> keys, std::span<uint32_t> rows,
                       ThreadPool& pool) const {
  OARLOCK_CHECK(rows.size() == keys.size());
  pool.RunRanges(keys.size(), kKeysPerTask, [&](Range range) {
    rows_.FindEach(keys.subspan(range.begin, range.size()), RowRecord::kHeaderBytes,
                   [found = rows.data() + range.begin](size_t i, uint32_t row, const char*) {
                     found[i] = row;
                   });
  });
  return OkStatus();
}

Status Table::ReadRows(std::span<const uint64_t> keys, Missing missing, std::span<float> weights,
                       std::span<uint32_t> rows, ThreadPool& pool) const {
  Read(keys, {missing, steps_, nullptr, rows.empty() ? nullptr : rows.data()}, weights, pool);
  return OkStatus();
}

Status Table::ReadUntouched(std::span<const uint64_t> keys, std::span<float> weights,
                            std::span<uint32_t> rows, ThreadPool& pool) const {
  Read(keys, {Missing::kFirstWeights, steps_ + 1, nullptr, rows.data()}, weights, pool);
  return OkStatus();
}

Status Table::ReadApplied(std::span<const uint64_t> keys, std::span<const uint32_t> rows,
                          std::span<float> weights, ThreadPool& pool) const {
  Read(keys, {Missing::kFirstWeights, steps_ + 1, rows.data()}, weights, pool);
  return OkStatus();
}

void Table::UpdateRow(const Update& update, const float* gradient, char* record) const {
  const bool is_narrow = policy_.format != WeightFormat::kFp32;
  float* weights = is_narrow ? WideWeights(width()) : RowRecord::Values(record);
  if (is_narrow) layout().ReadWeights(record, 1, weights);
  Update own = update;
  own.settings.shrink *= layout().DecayFactor(record, steps_);
  if (update.table_l2 > 0)
    own.settings.penalty += update.table_l2 * layout().StepsSinceUpdate(record, steps_);
  layout().StampDecay(record, steps_);
  if (update.clip_norm > 0)
    own.settings.gradient_scale *= update.ClipFactor(SumOfSquares({gradient, gradient + width()}));
  own.ApplyToMatrix(1, width(), gradient, weights, layout().State(record).data());
  if (is_narrow) layout().WriteWeights(weights, seed_, steps_, record);
}

void Table::UpdateRows(const Update& update, std::span<float* const> rows,
                       const float* gradients) const {
  const bool is_plain = policy_.format == WeightFormat::kFp32 && !layout().decay().has_stamps() &&
                        update.clip_norm == 0;
  const bool goes_by_row = !frozen_ && !is_plain;
  if (!frozen_ && is_plain) update.ApplyToRows(rows, width(), gradients);
  if (!goes_by_row && !policy_.tracks_use) return;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kAhead < rows.size() && rows[i + kAhead] != nullptr)
      simd::Prefetch(RowRecord::Of(rows[i + kAhead]), rows_.record_bytes());
    if (rows[i] == nullptr) continue;
    char* record = RowRecord::Of(rows[i]);
    if (goes_by_row) UpdateRow(update, gradients + i * width(), record);
    if (policy_.tracks_use) layout().Use(record).Count(steps_ + 1);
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
  layout().WriteWeights(wide, seed_, kFirstRounding, record.data());
  return record;
}

OARLOCK_CLONED char* Table::FetchRows(Range range, std::span<const uint32_t> rows, char* images) {
  const size_t bytes = rows_.record_bytes();
  for (size_t i = range.begin; i < range.end; ++i) {
    // Record 0 is there, though not in use.
    char* record = rows_[rows[i]];
    simd::Prefetch(record, bytes);
    values_[i] = rows[i] != 0 ? RowRecord::Values(record) : nullptr;
  }
  if (images == nullptr) return nullptr;
  for (size_t i = range.begin; i < range.end; ++i) {
    if (rows[i] == 0) continue;
    std::memcpy(images, RowRecord::Of(values_[i]), bytes);
    images += bytes;
  }
  return images;
}

void Table::MakeRows(Range range, uint32_t first_row, std::span<const uint64_t> keys,
                     std::span<const uint32_t> features, std::span<uint32_t> rows) {
  float* wide = policy_.format != WeightFormat::kFp32 ? WideWeights(width()) : nullptr;
  size_t n = std::ranges::lower_bound(fresh_, range.begin, {}, &Fresh::position) - fresh_.begin();
  for (; n < fresh_.size() && fresh_[n].position < range.end; ++n) {
    const auto [i, earlier_steps] = fresh_[n];
    char* record = rows_[rows[i] = static_cast<uint32_t>(first_row + n)];
    StartRecord(keys[i], features[i], {earlier_steps}, record);
    values_[i] = RowRecord::Values(record);
    init_.Fill(keys[i], width(), wide != nullptr ? wide : values_[i]);
    if (wide != nullptr) layout().WriteWeights(wide, seed_, kFirstRounding, record);
  }
}

// Each task takes a run of the tablets, so no two write to one index.
OARLOCK_CLONED void Table::IndexRows(int share, int shares, uint32_t first_row,
                                     std::span<const uint64_t> keys) {
  std::array<uint32_t, 256> own{};
  for (uint32_t n = 0; n < fresh_.size();) {
    size_t count = 0;
    for (; n < fresh_.size() && count < own.size(); ++n) {
      own[count] = n;
      count += TabletOf(keys[fresh_[n].position]) * shares / kTablets == share ? 1 : 0;
    }
    const auto key = [&](size_t i) { return keys[fresh_[own[i]].position]; };
    for (size_t turn = 0; turn < count + kAhead; ++turn) {
      if (turn < count) rows_.PrefetchIndex(key(turn));
      if (turn >= kAhead) rows_.Index(key(turn - kAhead), first_row + own[turn - kAhead]);
    }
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
      seen.journal().NoteCreated(keys[i]);
    } else if (seen.journal().is_on()) {
      std::memcpy(seen.journal().RoomForUpdated(seen.record_bytes()), seen[row],
                  seen.record_bytes());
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
                    std::span<const uint32_t> features, std::span<uint32_t> rows,
                    std::span<const float> gradients, ThreadPool& pool) {
  OARLOCK_TRY(ApplyPart(update, keys, features, rows, gradients, pool));
  EndStep(pool);
  return OkStatus();
}

Status Table::ApplyPart(const Update& update, std::span<const uint64_t> keys,
                        std::span<const uint32_t> features, std::span<uint32_t> rows,
                        std::span<const float> gradients, ThreadPool& pool) {
  OARLOCK_CHECK(gradients.size() == keys.size() * width());
  const std::span missing =
      missing_.Pick(keys.size(), pool, [rows](size_t i) { return rows[i] == 0; });
  fresh_.resize(missing.size());
  std::ranges::transform(missing, fresh_.begin(), [](uint32_t i) { return Fresh{i, 0}; });
  // A resume may have lowered admit_after.
  if (policy_.admit_after > 1 || (sightings_ != nullptr && sightings_->size() > 0)) {
    OARLOCK_TRY(Admit(keys, features));
  }
  const bool changes_rows = !frozen_ || policy_.tracks_use;
  if (changes_rows) rows_.BeforeUpdate(rows, pool);
  OARLOCK_ASSIGN(const uint32_t first_row, rows_.Extend(fresh_.size()));
  values_.resize(keys.size());
  Journal& journal = rows_.journal();
  for (const Fresh fresh : fresh_) journal.NoteCreated(keys[fresh.position]);
  char* const images =
      changes_rows && journal.is_on()
          ? journal.RoomForUpdated((keys.size() - missing.size()) * rows_.record_bytes())
          : nullptr;

  // Two kinds of task that touch different memory. The short ones come last.
  const size_t most_tasks = rows_.size() == 0 ? 0 : std::max<size_t>(keys.size() / kKeysPerTask, 1);
  const auto shares = static_cast<int>(std::min<size_t>(most_tasks, pool.threads()));
  const auto runs = static_cast<int>(std::min<size_t>(most_tasks, 4 * pool.threads()));
  pool.Run(shares + runs, [&](int task, int) {
    if (task < shares) {
      IndexRows(task, shares, first_row, keys);
      return;
    }
    const Range range = Range::Part(keys.size(), runs, task - shares);
    const size_t missing_before = std::ranges::lower_bound(missing, range.begin) - missing.begin();
    char* image = images;
    if (image != nullptr) image += (range.begin - missing_before) * rows_.record_bytes();
    for (size_t begin = range.begin; begin < range.end; begin += kKeysPerBlock) {
      const Range block = {begin, std::min(begin + kKeysPerBlock, range.end)};
      image = FetchRows(block, rows, image);
      MakeRows(block, first_row, keys, features, rows);
      UpdateRows(update, std::span(values_).subspan(begin, block.size()),
                 gradients.data() + begin * width());
    }
  });
  return OkStatus();
}

void Table::EndStep(ThreadPool& pool) {
  ++steps_;
  if (!forgets()) return;
  RemoveIdle(*sightings_, pool);
  if (!frozen_) RemoveIdle(rows_, pool);
}

// Each step sweeps a few tablets, so that all have their turn in an eighth of the limit.
void Table::RemoveIdle(RecordSet& records, ThreadPool& pool) {
  const size_t period = std::max<size_t>(policy_.max_idle_steps / 8, 1);
  const Range turn = Range::Part(kTablets, period, steps_ % period);
  std::vector<int> tablets;
  for (auto tablet = static_cast<int>(turn.begin); std::cmp_less(tablet, turn.end); ++tablet) {
    if (records.size(tablet) > 0) tablets.push_back(tablet);
  }
  std::vector<std::vector<uint64_t>> idle(tablets.size());
  pool.Run(static_cast<int>(tablets.size()), [&](int i, int) {
    records.ForEach(tablets[i], [&](const char* record) {
      if (records.layout().Use(record).IdleSteps(steps_) >= policy_.max_idle_steps)
        idle[i].push_back(RowRecord::Key(record));
    });
  });
  for (size_t i = 0; i < tablets.size(); ++i) {
    for (const uint64_t key : idle[i]) records.Remove(key);
    records.Fit(tablets[i]);
  }
}

void Table::Mark() {
  marked_steps_ = steps_;
  rows_.journal().Begin();
  if (sightings_ != nullptr) sightings_->journal().Begin();
}

Status Table::Rewind() {
  steps_ = marked_steps_;
  OARLOCK_TRY(rows_.Rewind());
  return sightings_ != nullptr ? sightings_->Rewind() : OkStatus();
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
