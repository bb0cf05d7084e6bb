#include "pserver/pserver.h"

#include <algorithm>

#include "base/simd.h"

namespace oarlock {
namespace {

using Kind = TableCall::Kind;

constexpr size_t kFloatsPerTask = 16384;

OARLOCK_CLONED void AddRows(std::span<const float> rows, std::span<const uint32_t> positions,
                            size_t width, float* sums) {
  for (size_t i = 0; i < positions.size(); ++i) {
    simd::Add(sums + positions[i] * width, rows.data() + i * width, width);
  }
}

}  // namespace

Status Pserver::Run(const pb::Task& task, int index, pb::TaskResult& result) {
  if (task.has_load())
    return Load({task.term().generation(), task.term().view()}, index, task.load());
  if (!task.has_save()) return absl::UnimplementedError("this pserver does not know the task");
  OARLOCK_ASSIGN(*result.mutable_part(), Save(task.save()));
  return OkStatus();
}

Status Pserver::Load(Term term, int index, const pb::LoadTask& task) {
  for (TableCall* call : std::exchange(waiting_, {})) {
    call->result = absl::AbortedError("the job's members have changed");
  }
  senders_ = 0;
  tables_.clear();
  const pb::Manifest& manifest = task.manifest();
  OARLOCK_ASSIGN(optimizer_, Optimizer::Create(manifest.job().optimizer().sparse()));
  OARLOCK_ASSIGN(
      tables_, LoadTables(*storage_, task.checkpoint_dir(), manifest, index, task.pservers_size()));
  term_ = term;
  senders_ = task.trainers();
  checkpoint_dir_ = task.checkpoint_dir();
  step_ = manifest.progress().step();
  stage_ = Stage::kCommitted;
  steps_.assign(tables_.size(), {.pulled = std::vector<Keys>(senders_)});
  return OkStatus();
}

StatusOr<pb::Part> Pserver::Save(const pb::SaveTask& task) {
  if (stage_ == Stage::kStaged && task.step() == step_ + 1) {
    OARLOCK_TRY(Commit());
  }
  if (senders_ == 0 || task.step() != step_) {
    return Error(StatusCode::kInternal, "asked to save step ", task.step(), " at step ", step_);
  }
  return SaveTables(*storage_, checkpoint_dir_, task.part(), tables_);
}

void Pserver::Submit(TableCall* call) {
  call->result = AnswerAlone(*call);
  if (call->result) return;
  waiting_.push_back(call);
  if (std::ssize(waiting_) < senders_) return;
  std::vector<TableCall*> round(senders_);
  for (TableCall* waiting : waiting_) round[waiting->sender] = waiting;
  if (std::ranges::count(round, nullptr) > 0) return;

  const Status status = call->kind == Kind::kPull ? Open(round) : StagePushes(round);
  for (TableCall* waiting : std::exchange(waiting_, {})) {
    const bool is_repeat = round[waiting->sender] != waiting;
    waiting->result = is_repeat && status.ok() ? AnswerAlone(*waiting) : status;
  }
}

Status Pserver::Check(const TableCall& call) const {
  if (senders_ == 0 || call.term != term_) {
    return Error(StatusCode::kAborted, "the call is of generation ", call.term.generation, " view ",
                 call.term.view, ", which is not this pserver's");
  }
  if (call.sender < 0 || call.sender >= senders_)
    return Mistake("there is no trainer ", call.sender);
  if (!std::ranges::equal(call.tables, tables_, {}, &TableSlice::width, &Table::width)) {
    return Mistake("the call's tables are not the model's");
  }
  return OkStatus();
}

std::optional<Status> Pserver::AnswerAlone(TableCall& call) {
  OARLOCK_TRY(Check(call));
  const bool this_step = call.step == step_;
  switch (call.kind) {
    case Kind::kLookup:
      Read(call, Table::Missing::kZeros);
      return OkStatus();
    case Kind::kPull:
      if (this_step && stage_ != Stage::kCommitted) {
        Read(call, Table::Missing::kFirstWeights);
        return OkStatus();
      }
      if (this_step || (call.step == step_ + 1 && stage_ == Stage::kStaged)) return std::nullopt;
      break;
    case Kind::kPush:
      if (call.step < step_ || (this_step && stage_ == Stage::kStaged)) return OkStatus();
      if (!this_step || stage_ != Stage::kPulled) break;
      for (size_t t = 0; t < tables_.size(); ++t) {
        const size_t pulled = steps_[t].pulled[call.sender].keys.size() * tables_[t]->width();
        if (call.tables[t].values.size() != pulled)
          return Mistake("the push does not fit the pull");
      }
      return std::nullopt;
  }
  return Error(StatusCode::kAborted, "a call for step ", call.step, " is out of turn at step ",
               step_);
}

void Pserver::Read(const TableCall& call, Table::Missing missing) const {
  for (size_t t = 0; t < tables_.size(); ++t) {
    tables_[t]->Read(call.tables[t].keys, missing, call.tables[t].values, {}, *pool_);
  }
}

Status Pserver::Open(const std::vector<TableCall*>& pulls) {
  if (stage_ == Stage::kStaged) {
    OARLOCK_TRY(Commit());
  }
  for (size_t t = 0; t < tables_.size(); ++t) {
    for (const TableCall* pull : pulls) {
      const TableSlice& slice = pull->tables[t];
      Keys& pulled = steps_[t].pulled[pull->sender];
      pulled.keys.assign(slice.keys.begin(), slice.keys.end());
      pulled.features.assign(slice.features.begin(), slice.features.end());
      pulled.rows.resize(slice.keys.size());
      tables_[t]->Read(slice.keys, Table::Missing::kFirstWeights, slice.values, pulled.rows,
                       *pool_);
    }
  }
  stage_ = Stage::kPulled;
  return OkStatus();
}

Status Pserver::StagePushes(const std::vector<TableCall*>& pushes) {
  bool finite = true;
  for (size_t t = 0; t < tables_.size(); ++t) {
    // The first sender's keys are distinct, so they are staged as they come.
    StepState& step = steps_[t];
    step.staged = step.pulled[0];
    size_t most = 0;
    for (const TableCall* push : pushes) most += push->tables[t].values.size();
    if (step.gradients.size() < most) step.gradients.resize(most);
    const std::span<const float> first = pushes[0]->tables[t].values;
    pool_->RunRanges(first.size(), kFloatsPerTask, [&](Range range) {
      std::copy_n(first.data() + range.begin, range.size(), step.gradients.data() + range.begin);
    });
    if (senders_ == 1) continue;
    // Each sender has checked its own gradients, but their sum may overflow.
    pool_->Run(1, [&](int, int) {
      Merge(t, pushes);
      finite &=
          simd::AllFinite(step.gradients.data(), step.staged.keys.size() * tables_[t]->width());
    });
  }
  if (!finite) return absl::OutOfRangeError("the summed gradient of a table is not finite");
  staged_rows_ = 0;
  for (const TableCall* push : pushes) staged_rows_ += push->rows;
  stage_ = Stage::kStaged;
  return OkStatus();
}

void Pserver::Merge(size_t table, const std::vector<TableCall*>& pushes) {
  StepState& step = steps_[table];
  Keys& staged = step.staged;
  const size_t width = tables_[table]->width();
  size_t most = 0;
  for (const Keys& pulled : step.pulled) most += pulled.keys.size();
  merged_.Reset(most);
  for (const uint64_t key : staged.keys) merged_.Add(key);
  staged.features.resize(most);
  staged.rows.resize(most);
  for (int sender = 1; sender < senders_; ++sender) {
    const Keys& pulled = step.pulled[sender];
    const size_t known = merged_.size();
    positions_.resize(pulled.keys.size());
    for (size_t i = 0; i < pulled.keys.size(); ++i) {
      const uint32_t position = positions_[i] = merged_.Add(pulled.keys[i]);
      staged.rows[position] = pulled.rows[i];
      // Raw keys can come from two features; the row then names the first.
      staged.features[position] = position < known ? staged.features[position] : pulled.features[i];
    }
    std::fill_n(step.gradients.data() + known * width, (merged_.size() - known) * width, 0.0F);
    AddRows(pushes[sender]->tables[table].values, positions_, width, step.gradients.data());
  }
  staged.keys.assign(merged_.keys().begin(), merged_.keys().end());
  staged.features.resize(merged_.size());
  staged.rows.resize(merged_.size());
}

Status Pserver::Commit() {
  const Update update = optimizer_.ForStep(step_, staged_rows_);
  for (size_t t = 0; t < tables_.size(); ++t) {
    const auto& [keys, features, rows] = steps_[t].staged;
    const auto gradients = std::span(steps_[t].gradients).first(keys.size() * tables_[t]->width());
    const Status status = tables_[t]->Apply(update, keys, features, rows, gradients, *pool_);
    if (!status.ok()) {
      senders_ = 0;  // The step is half applied, so nothing more is served or saved.
      return status;
    }
  }
  ++step_;
  stage_ = Stage::kCommitted;
  return OkStatus();
}

pb::Report Pserver::Report() const {
  pb::Report report;
  for (const auto& table : tables_) {
    report.set_table_rows(report.table_rows() + table->rows());
    report.set_table_bytes(report.table_bytes() + table->bytes());
  }
  return report;
}

}  // namespace oarlock
