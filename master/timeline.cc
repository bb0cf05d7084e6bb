#include "master/timeline.h"

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostStretches = 20'000;

std::string NameOf(int phase) {
  return FoldCase(pb::StepPhase_Name(static_cast<pb::StepPhase>(phase)));
}

std::string Hint(const std::map<std::string, double>& seconds) {
  const auto of = [&](const char* name) { return seconds.at(name); };
  const std::vector<std::pair<double, const char*>> hints = {
      {of("compute"), "computing takes the most time: add threads, trainers or GPUs"},
      {of("reading"), "waiting for input takes the most time: add trainers, or use faster storage"},
      {of("pull") + of("push"),
       "the tables take the most time: add pservers, or raise train.batch_size; if the trainers "
       "differ in speed, try train.mode: async"},
      {of("all_reduce"),
       "the all-reduce takes the most time: raise train.batch_size, or use fewer and larger "
       "trainers"},
      {of("indexing"),
       "indexing takes the most time: split the data into more files, which trainers share"},
      {of("tuning"),
       "tuning takes the most time: give train.epochs with train.tune: true, or train "
       "job.used.yaml again"},
      {of("checkpoint"),
       "checkpoints take the most time: save and evaluate less often, or use faster storage"},
      {of("evaluation"), "evaluation takes the most time: evaluate less often, or on fewer rows"}};
  return std::ranges::max(hints, {}, [](const auto& hint) { return hint.first; }).second;
}

}  // namespace

void Timeline::Enter(std::string_view phase, double now_seconds) {
  if (phase == phase_) return;
  seconds_[phase_] += now_seconds - entered_seconds_;
  if (stretches_.size() < kMostStretches)
    stretches_.push_back({phase_, entered_seconds_, now_seconds});
  phase_ = phase;
  entered_seconds_ = now_seconds;
}

Timeline::Process& Timeline::ProcessOf(const pb::Caller& trainer) {
  Process& process = processes_[trainer.incarnation()];
  process.index = trainer.index();
  process.seconds.resize(pb::StepPhase_ARRAYSIZE);
  return process;
}

void Timeline::AddReport(const pb::Caller& trainer, const pb::Report& report) {
  std::vector<double>& seconds = ProcessOf(trainer).seconds;
  for (int i = 0; i < std::min<int>(report.phase_seconds_size(), pb::StepPhase_ARRAYSIZE); ++i) {
    seconds[i] = std::max(seconds[i], report.phase_seconds(i));
  }
}

void Timeline::AddSpans(const pb::Caller& trainer, const pb::Notes& notes, double now_seconds) {
  if (notes.spans().empty()) return;
  Process& process = ProcessOf(trainer);
  process.offset_seconds = std::min(process.offset_seconds, now_seconds - notes.sent_seconds());
  for (const pb::Notes::Span& span : notes.spans()) {
    const bool is_new =
        process.spans.empty() || span.end_seconds() > process.spans.back().end_seconds();
    if (is_new && process.spans.size() < kMostStretches) process.spans.push_back(span);
  }
}

Json Timeline::Totals() const {
  std::set<int> trainers;
  for (const auto& [incarnation, process] : processes_) trainers.insert(process.index);
  Json totals;
  for (int phase = 0; phase < pb::StepPhase_ARRAYSIZE; ++phase) {
    double sum = 0;
    for (const auto& [incarnation, process] : processes_) sum += process.seconds[phase];
    totals[NameOf(phase)] = sum / static_cast<double>(std::max<size_t>(trainers.size(), 1));
  }
  for (const char* phase : {"indexing", "tuning", "checkpoint", "evaluation"}) {
    totals[phase] = seconds_.contains(phase) ? seconds_.at(phase) : 0.0;
  }
  totals["hint"] = Hint(totals.get<std::map<std::string, double>>());
  return totals;
}

std::string Timeline::Trace() const {
  std::string events;
  const auto add = [&](const Json& event) {
    events += Cat(events.empty() ? "" : ",\n", event.dump());
  };
  const auto name_track = [&](int id, const std::string& name) {
    add({{"ph", "M"},
         {"name", "process_name"},
         {"pid", id},
         {"tid", id},
         {"args", {{"name", name}}}});
  };
  // Whole microseconds, so that neighbours never overlap.
  const auto slice = [&](int id, std::string_view name, double begin, double end) -> Json {
    const int64_t from = std::llround((begin - start_seconds_) * 1e6);
    const int64_t to = std::llround((end - start_seconds_) * 1e6);
    return {{"ph", "X"}, {"name", name}, {"pid", id},
            {"tid", id}, {"ts", from},   {"dur", to - from}};
  };
  name_track(1, "master");
  for (const auto& [phase, begin, end] : stretches_) add(slice(1, phase, begin, end));
  for (const auto& [incarnation, process] : processes_) {
    name_track(process.index + 2, Cat("trainer ", process.index));
    for (const pb::Notes::Span& span : process.spans) {
      Json event = slice(process.index + 2, NameOf(span.phase()),
                         span.begin_seconds() + process.offset_seconds,
                         span.end_seconds() + process.offset_seconds);
      event["args"]["step"] = span.step();
      add(event);
    }
  }
  return "{\"traceEvents\": [\n" + events + "\n]}\n";
}

}  // namespace oarlock
