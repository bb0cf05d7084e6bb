#include "trainer/trainer.h"

#include <absl/strings/str_join.h>

#include "base/activity.h"
#include "base/log.h"
#include "checkpoint/part.h"
#include "data/order/index.h"
#include "engine/restore/loading.h"
#include "engine/step/exact.h"
#include "metrics/coverage.h"
#include "metrics/evaluation.h"
#include "proto/features.h"
#include "trainer/group.h"
#include "trainer/reject_buffer.h"
#include "trainer/survey.h"

namespace oarlock {
namespace {

// Whether the step's coverage is measured. The first epoch has the steps [first, end).
bool IsMeasured(int64_t step, int64_t first, int64_t end) {
  return step < end && IsCoverageStep(step - first);
}

}  // namespace

Status Trainer::Run(const pb::Task& task, Member& member, pb::TaskResult& result) {
  Status status = Dispatch(task, member, result);
  result.mutable_failure()->set_damaged_part(DamagedPartOf(status));
  // Closing the links frees peers that wait on them. After any other error they stay open, so that
  // the master hears the cause before it hears of a broken link. Closing NCCL may wait for the
  // peers, so there the master's word frees them.
  if (IsTransient(status) && session_ != nullptr && session_->task.gpus() < 2)
    session_->runner.reset();
  return status;
}

Status Trainer::Dispatch(const pb::Task& task, Member& member, pb::TaskResult& result) {
  if (task.has_index()) return Index(task, member, result);
  if (task.has_load()) return Load(task, member);
  const bool has_model = session_ != nullptr && session_->replica != nullptr;
  if (task.has_hold()) {
    if (!has_model) return OkStatus();
    session_->runner.reset();
    *result.mutable_held() = session_->term;
    return OkStatus();
  }
  if (task.has_save() && has_model) return Save(task, member, result);
  if (!has_model || session_->runner == nullptr)
    return absl::AbortedError("the trainer is in no step");
  if (task.has_evaluate()) return Evaluate(task, member, result);
  if (!task.has_train()) return absl::UnimplementedError("this trainer does not know the task");
  if (const auto& ahead = task.train().index_ahead(); !ahead.empty() && env_.index_ahead != nullptr)
    env_.index_ahead->Start({ahead.begin(), ahead.end()}, IndexerFor(task));
  return IsAsync(session_->job()) ? TrainAsync(task, member) : Train(task, member);
}

IndexAhead::Indexer Trainer::IndexerFor(const pb::Task& task) const {
  return [storage = env_.storage, cache_dir = env_.index_cache_dir,
          name = Cat(task.term().generation(), "-", task.id())](const pb::IndexTask& index,
                                                                int number, StillWanted wanted) {
    return IndexFile(*storage, index.path(), index.data(),
                     {.cache_dir = cache_dir,
                      .spool_dir = index.spool_dir(),
                      .spool_name = number > 0 ? Cat(name, "-", number) : name,
                      .file = index.file(),
                      .wanted = std::move(wanted)});
  };
}

Status Trainer::Index(const pb::Task& task, Member& member, pb::TaskResult& result) const {
  const auto wanted = [&] { return member.CheckTask(); };
  std::optional<pb::FileIndex> early;
  if (env_.index_ahead != nullptr) early = env_.index_ahead->Take(task.index(), wanted);
  if (early &&
      env_.storage->Stat(task.index().path()).value_or(FileInfo()).stamp == early->file().stamp()) {
    LogInfo(Escape(task.index().path()), " was indexed ahead");
    *result.mutable_index() = *std::move(early);
    return OkStatus();
  }
  OARLOCK_ASSIGN(*result.mutable_index(), IndexerFor(task)(task.index(), 0, wanted));
  return OkStatus();
}

Status Trainer::Load(const pb::Task& task, Member& member) {
  session_.reset();
  session_ = std::make_unique<Session>(Session{.term = task.term(), .task = task.load()});
  Session& session = *session_;
  const pb::Manifest& manifest = session.task.manifest();
  const pb::TrainConfig& train = manifest.job().train();
  session.epoch_rows = EpochRows(manifest);
  *session.report.mutable_progress() = manifest.progress();
  member.Publish(session.report);

  // It ends before any thread starts, as threads take on the name of their parent.
  std::optional<Activity> activity("load");
  OARLOCK_ASSIGN(session.plan, PlanModel(*env_.ops, manifest.model(), manifest.job().data()));
  OARLOCK_ASSIGN(DenseState dense,
                 DenseOfTask(*env_.ops, session.plan, *env_.storage, session.task));
  activity.reset();
  OARLOCK_ASSIGN(session.replica, env_.make_replica(&session.plan, std::move(dense), train));
  OARLOCK_TRY(Connect(member));

  std::vector<int> lanes(session.task.lanes().begin(), session.task.lanes().end());
  if (IsAsync(session.job())) {
    lanes.resize(train.lanes());
    std::iota(lanes.begin(), lanes.end(), 0);
  }
  session.reader = MakeReader(pb::TRAIN, train, session.epoch_rows, std::move(lanes), member);
  if (IsAsync(session.job())) return OkStatus();
  InputReader read = ReadInTurn(session.reader, manifest.progress().step());
  // A master that gives no rank hears of them in Train.
  if (session.task.has_rank()) {
    read =
        TellingOfBadRows(std::move(read), &member, task.term().view(), session.first_epoch_end());
  }
  session.source = env_.make_source(
      std::move(read),
      TotalSteps(train, session.epoch_rows, session.first_step()) - manifest.progress().step());
  return OkStatus();
}

Status Trainer::Connect(Member& member) {
  Session& session = *session_;
  const pb::LoadTask& task = session.task;
  const int rank = task.has_rank() ? task.rank() : member.caller().index();
  TableClient tables(session.plan,
                     env_.connect_tables(task, [&member] { return member.CheckTask(); }),
                     {session.term.generation(), session.term.view()}, rank, task.pservers_size(),
                     session.job().tables().has_wire(), env_.pool);
  OARLOCK_ASSIGN(const Optimizer optimizer, Optimizer::Create(session.job().optimizer().dense()));
  const StepRunner::Parts parts{&session.plan, session.replica.get(), &timer_, optimizer,
                                Schedule(task.manifest())};
  if (IsAsync(session.job())) {
    session.runner = std::make_unique<StepRunner>(parts, std::move(tables));
    return OkStatus();
  }
  const int copies = session.job().train().exact() ? task.trainers() : 1;
  const size_t floats = ReducedFloats(session.plan) * copies;
  OARLOCK_ASSIGN(
      std::unique_ptr<Collective> collective,
      env_.connect_group(MakeGroup(session.term, task, rank, floats, &member, env_.clock)));
  if (copies > 1)
    collective = SumInOrder(std::move(collective), rank, copies,
                            TreeOrder({task.lane_counts().begin(), task.lane_counts().end()}));
  session.runner = std::make_unique<StepRunner>(parts, std::move(tables), std::move(collective));
  return OkStatus();
}

std::shared_ptr<BatchReader> Trainer::MakeReader(pb::Split split, const pb::TrainConfig& train,
                                                 int64_t epoch_rows, std::vector<int> lanes,
                                                 Member& member) const {
  const pb::Manifest& manifest = session_->task.manifest();
  const pb::DataConfig& data = manifest.job().data();
  const bool is_eval = split == pb::EVAL;
  LaneReader::Options options{
      .data = is_eval ? EvaluationData(data) : data,
      .train = train,
      .epoch_rows = epoch_rows,
      .lanes = std::move(lanes),
      .filter = is_eval ? RowFilter::Evaluation(data) : RowFilter::Training(data),
      .counts_missing = split == pb::SURVEY};
  if (split == pb::TRAIN) {
    options.first_step = session_->first_step();
    options.first_epoch = manifest.parent().epochs() + CurrentPartition(manifest).first_epoch();
    options.earlier_steps = manifest.parent().steps();
    options.also_counts_missing = [first = session_->first_step(),
                                   end = session_->first_epoch_end()](int64_t step) {
      return IsMeasured(step, first, end);
    };
  }
  return std::make_shared<BatchReader>(std::move(options), env_.storage, &session_->plan,
                                       session_->task.pservers_size(), env_.pool, split, &member);
}

Status Trainer::Save(const pb::Task& task, Member& member, pb::TaskResult& result) {
  OARLOCK_ASSIGN(const DenseState* live, session_->replica->Dense());
  const auto write = [storage = env_.storage, dir = session_->task.checkpoint_dir(),
                      save = task.save(),
                      dense = std::make_shared<DenseState>(*live)]() -> StatusOr<pb::Part> {
    OARLOCK_ASSIGN(PartWriter writer, PartWriter::Create(*storage, dir, save.part(), save.layer()));
    dense->Write({0, dense->matrices.size()}, writer);
    return writer.Finish(/*sync=*/!save.for_handover());
  };
  return member.Save(task, write, result);
}

Status Trainer::Train(const pb::Task& task, Member& member) {
  Session& session = *session_;
  pb::Progress& progress = *session.report.mutable_progress();
  const int64_t first_step = progress.step();
  RejectBuffer rejects(&member, env_.clock, task.id());
  for (bool pause = false; !pause && progress.step() < task.train().until_step();) {
    OARLOCK_ASSIGN(const StepInput* input, BeginStep(*session.source, member));
    OARLOCK_TRY(progress.epoch() == 0 && !session.task.has_rank() ? rejects.Add(input->batch)
                                                                  : OkStatus());
    const bool is_measured =
        input->batch.rows() > 0 &&
        IsMeasured(input->step, session.first_step(), session.first_epoch_end());
    HasRows has_rows;
    const StatusOr<StepTotals> totals = session.runner->Train(
        *input, progress.step(), member.PauseRequested(), is_measured ? &has_rows : nullptr);
    OARLOCK_TRY(ExplainNonFinite(totals.status(), *input));
    if (session.runner->tables_full()) {
      session.report.set_tables_full(true);
      member.Publish(session.report);
      break;
    }
    RecordStep(input->batch, *totals, progress.step() == first_step);
    if (is_measured) FadeIn(CoverageOf(*input, has_rows), *progress.mutable_coverage());
    AdvancePosition(session.job().train(), session.epoch_rows, progress);
    if (const auto loss =
            AddToWindow(session.job().train(), totals->rows, totals->loss_sum, progress)) {
      pb::Notes notes;
      pb::Notes::Point& point = *notes.add_points();
      *point.mutable_term() = session.term;
      point.set_step(progress.step());
      point.set_loss(*loss);
      member.Note(notes);
    }
    member.Publish(session.report);
    pause = totals->pause;
  }
  return rejects.Flush();
}

Status Trainer::TrainAsync(const pb::Task& task, Member& member) {
  Session& session = *session_;
  const auto source = env_.make_source(ReadLeased(session.reader, &member, task.id()), INT64_MAX);
  for (bool first = true;; first = false) {
    OARLOCK_ASSIGN(const StepInput* input, BeginStep(*source, member));
    if (input->step < 0) return session.runner->PassOnGrant();
    const bool is_measured =
        input->batch.rows() > 0 &&
        IsMeasured(input->step, session.first_step(), session.first_epoch_end());
    HasRows has_rows;
    const StatusOr<StepRunner::Attempt> attempt =
        session.runner->Try(*input, is_measured ? &has_rows : nullptr);
    OARLOCK_TRY(ExplainNonFinite(attempt.status(), *input));
    pb::CommitRequest request;
    request.set_task(task.id());
    request.set_batch(input->step);
    request.set_attempt(attempt->number);
    request.set_pulled_steps(attempt->pulled_steps);
    request.set_rows(attempt->totals.rows);
    request.set_loss_sum(attempt->totals.loss_sum);
    if (is_measured) *request.mutable_coverage() = CoverageOf(*input, has_rows);
    if (input->step < session.first_epoch_end()) {
      AddRejections(input->batch, *request.mutable_rejected());
    }
    OARLOCK_ASSIGN(const pb::CommitReply reply, member.Call(&MasterApi::Commit, request));
    timer_.End(pb::PUSH);
    if (reply.has_step()) session.runner->Grant(reply.step());
    RecordStep(input->batch, attempt->totals, first);
    session.report.set_tables_full(session.runner->tables_full());
    member.Publish(session.report);
    if (reply.last() || session.runner->tables_full()) return session.runner->PassOnGrant();
  }
}

StatusOr<const StepInput*> Trainer::BeginStep(InputSource& source, Member& member) {
  OARLOCK_TRY(member.CheckTask());
  timer_.BeginStep(session_->job().train().trace() ? &member : nullptr);
  OARLOCK_ASSIGN(const StepInput* input, source.Next());
  timer_.SetStep(input->step + 1);
  timer_.End(pb::READING);
  return input;
}

pb::Coverage Trainer::CoverageOf(const StepInput& input, const HasRows& has_rows) const {
  CoverageTally tally;
  CoverageCounter(&session_->plan, session_->job().data()).Add(input, has_rows, tally);
  // That an untrained model knows no key says nothing of the features.
  if (input.step == 0 && !session_->task.manifest().has_parent()) {
    std::ranges::fill(*tally.counts.mutable_keys(), 0);
    std::ranges::fill(*tally.counts.mutable_new_keys(), 0);
  }
  return std::move(tally.counts);
}

void Trainer::RecordStep(const PackedBatch& batch, const StepTotals& totals, bool first_of_task) {
  pb::Report& report = session_->report;
  timer_.Write(report);
  const double now = env_.clock->NowSeconds();
  if (const std::optional<double> before = std::exchange(session_->step_end_seconds, now)) {
    report.set_longest_step_seconds(std::max(report.longest_step_seconds(), now - *before));
    if (first_of_task)
      report.set_longest_pause_seconds(std::max(report.longest_pause_seconds(), now - *before));
  } else {
    LogInfo("first step done: step ", report.progress().step() + 1);
  }
  if (const pb::DataConfig& data = session_->job().data(); !IsRegression(data, 0)) {
    const size_t labels = LabelCount(data);
    int64_t positives = 0;
    for (size_t i = 0; i < batch.labels.size(); i += labels)
      positives += batch.labels[i] > 0 ? 1 : 0;
    report.set_positives(report.positives() + positives);
    report.set_negatives(report.negatives() + std::ssize(batch.origins) - positives);
  }
  if (totals.rows == 0) return;
  constexpr double kSmoothing = 0.05;
  const double loss = totals.loss_sum / static_cast<double>(totals.rows);
  pb::Progress& progress = *report.mutable_progress();
  progress.set_rows_trained(progress.rows_trained() + totals.rows);
  progress.set_loss(loss);
  report.set_recent_loss(
      report.recent_loss() == 0 ? loss : std::lerp(report.recent_loss(), loss, kSmoothing));
}

Status Trainer::ExplainNonFinite(const Status& status, const StepInput& input) const {
  if (!absl::IsOutOfRange(status)) return status;
  constexpr size_t kMostNamed = 10;
  OARLOCK_ASSIGN(std::vector<RowOrigin> rows,
                 session_->runner->FindNonFiniteRows(input, kMostNamed + 1));
  const bool found = !rows.empty();
  if (!found) rows.assign(input.batch.origins.begin(), input.batch.origins.end());
  const bool more = rows.size() > kMostNamed;
  if (more) rows.resize(kMostNamed);
  const auto name = [&](std::string* text, RowOrigin row) {
    *text += Cat(session_->task.manifest().files(row.file).path(), ":", row.line);
  };
  return Error(status.code(), "step ", input.step + 1, " was not applied: ", Message(status),
               found ? " for rows " : "; the step has rows ", absl::StrJoin(rows, ", ", name),
               more ? " and more" : "",
               ". Lower the learning rates, and run again to go on from the last checkpoint; if "
               "its weights ",
               "are already too large, first delete its manifest to go back one more");
}

Status Trainer::Evaluate(const pb::Task& task, Member& member, pb::TaskResult& result) {
  const bool is_survey = task.evaluate().is_survey();
  pb::TrainConfig pass =
      is_survey ? SurveyPass(session_->job()) : EvaluationPass(session_->job().train());
  if (task.evaluate().is_whole()) pass.clear_max_steps();
  const int64_t rows = task.evaluate().rows();
  const auto& lanes = session_->task.lanes();
  const std::unique_ptr<InputSource> source =
      env_.make_source(ReadInTurn(MakeReader(is_survey ? pb::SURVEY : pb::EVAL, pass, rows,
                                             {lanes.begin(), lanes.end()}, member),
                                  0),
                       TotalSteps(pass, rows));
  RejectBuffer rejects(&member, env_.clock, task.id());
  const pb::DataConfig& data = session_->job().data();
  Evaluation evaluation(data);
  std::vector<float> predictions;
  StepRunner::NewKeys new_keys;
  if (is_survey) *result.mutable_survey() = EmptySurvey(data);
  for (int64_t step = TotalSteps(pass, rows); step > 0; --step) {
    OARLOCK_TRY(member.CheckTask());
    OARLOCK_ASSIGN(const StepInput* input, source->Next());
    if (is_survey) {
      OARLOCK_TRY(session_->runner->Probe(*input, predictions, new_keys));
      AddToSurvey(session_->plan, data, *input, new_keys, *result.mutable_survey());
    } else {
      OARLOCK_TRY(rejects.Add(input->batch));
      OARLOCK_TRY(session_->runner->Predict(*input, predictions));
    }
    if ((is_survey || data.has_eval_fraction()) && data.has_negative_rate()) {
      // Rows of the training files were down-sampled too, so the program's correction is undone.
      for (float& p : predictions)
        p = static_cast<float>(p / (p + (1.0 - p) * data.negative_rate()));
    }
    evaluation.Add(predictions, input->batch.labels, input->batch.groups);
  }
  if (!is_survey && session_->job().evaluation().metric() == "logloss" &&
      evaluation.HasRawScores()) {
    return Mistake(
        "evaluation.metric is logloss, but some predictions lie outside [0, 1], so they are no "
        "probabilities; set evaluation.metric: auc, or have the model predict probabilities");
  }
  for (pb::BinaryMetricsState& state : evaluation.States()) {
    *(result.has_metrics() ? result.add_more_metrics() : result.mutable_metrics()) =
        std::move(state);
  }
  return rejects.Flush();
}

}  // namespace oarlock
