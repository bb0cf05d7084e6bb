#include "master/resume.h"

#include <map>
#include <set>

#include <absl/strings/str_join.h>
#include <google/protobuf/text_format.h>

#include "checkpoint/part.h"
#include "proto/features.h"

namespace oarlock {
namespace {

namespace protobuf = google::protobuf;

bool MayChange(const std::string& key) {
  const std::set<std::string> keys = {"data.train",         "data.eval",
                                      "data.max_bad_rows",
                                      "model.program",  // The programs themselves are compared.
                                      "train.epochs",       "train.max_steps",
                                      "train.precision",    "train.max_staleness",
                                      "optimizer.dense.lr", "optimizer.sparse.lr",
                                      "checkpoint",         "recovery",
                                      "evaluation",         "train.log_steps",
                                      "train.trace",        "data.exclude",
                                      "data.survey_rows",   "train.exclude_steps",
                                      "tables.memory",      "tables.when_full",
                                      "tables.admit_after", "tables.max_idle_steps",
                                      "tables.wire",        "data.accept"};
  return keys.contains(key);
}

std::string ValueText(const protobuf::Message& message, const protobuf::FieldDescriptor* field) {
  protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  const auto text = [&](int index) {
    std::string value;
    printer.PrintFieldValueToString(message, field, index, &value);
    if (field->message_type() == nullptr) return value;
    return Cat("{", value.substr(0, value.size() - 1), "}");
  };
  if (!field->is_repeated()) return text(-1);
  std::vector<std::string> items(message.GetReflection()->FieldSize(message, field));
  for (int i = 0; i < std::ssize(items); ++i) items[i] = text(i);
  return Cat("[", absl::StrJoin(items, ", "), "]");
}

void Compare(const protobuf::Message& saved, const protobuf::Message& now,
             const std::string& prefix, bool (*skips)(const std::string&),
             std::vector<std::string>& differences) {
  const protobuf::Descriptor& descriptor = *saved.GetDescriptor();
  for (int i = 0; i < descriptor.field_count(); ++i) {
    const protobuf::FieldDescriptor* field = descriptor.field(i);
    const std::string key = Cat(prefix, field->name());
    if (skips != nullptr && skips(key)) continue;
    if (field->message_type() != nullptr && !field->is_repeated()) {
      Compare(saved.GetReflection()->GetMessage(saved, field),
              now.GetReflection()->GetMessage(now, field), key + ".", skips, differences);
    } else if (ValueText(saved, field) != ValueText(now, field)) {
      differences.push_back(
          Cat(key, " was ", ValueText(saved, field), " and is ", ValueText(now, field)));
    }
  }
}

// Those that a resume may make.
pb::Job WithFeatureChanges(pb::Job saved, const pb::DataConfig& data) {
  for (pb::SparseColumn& feature : *saved.mutable_data()->mutable_sparse()) {
    const int position = FindSparse(data, feature.name());
    if (position < 0) continue;
    const pb::SparseColumn& now = data.sparse(position);
    if (feature.has_frozen() && now.has_frozen()) feature.set_frozen(now.frozen());
    if (feature.has_optimizer() && now.has_optimizer())
      feature.mutable_optimizer()->set_lr(now.optimizer().lr());
  }
  return saved;
}

}  // namespace

Status CheckSameJob(const pb::Job& saved, const pb::Job& job) {
  std::vector<std::string> differences;
  Compare(WithFeatureChanges(saved, job.data()), job, "", MayChange, differences);
  if (differences.empty()) return OkStatus();
  return Mistake(
      "the folder holds another job: ", absl::StrJoin(differences, "; "),
      ". A resume may change only epochs, learning rates, frozen, train.precision, limits, "
      "exclusions, evaluation files, the tables' limits, and "
      "the evaluation, checkpoint and recovery settings. To start anew, give another --out, or "
      "--overwrite");
}

Status CheckSameFile(const pb::DataFile& saved, const pb::DataFile& now) {
  if (saved.rows() == now.rows() && saved.fingerprint() == now.fingerprint()) return OkStatus();
  return Mistake(saved.path(), " has changed since the job was created: ",
                 saved.rows() == now.rows() ? "it has as many rows, but their content differs"
                                            : Cat("it had ", Count(saved.rows(), "row"),
                                                  " and has ", WithCommas(now.rows())),
                 ". Put the file back, or start anew with another --out, or --overwrite");
}

std::vector<std::string> ChangesToTraining(const pb::Job& saved, const pb::Job& job) {
  const auto of_training = [](const pb::Job& all) {
    pb::Job part;
    *part.mutable_data()->mutable_sparse() = all.data().sparse();
    *part.mutable_optimizer() = all.optimizer();
    *part.mutable_tables() = all.tables();
    part.mutable_train()->set_precision(all.train().precision());
    part.mutable_train()->set_max_staleness(all.train().max_staleness());
    // More room is what a job needs to go on, and a budget alone changes no weight.
    if (!all.tables().has_when_full()) part.mutable_tables()->clear_memory();
    return part;
  };
  std::vector<std::string> differences;
  Compare(of_training(saved), of_training(job), "", /*skips=*/nullptr, differences);
  return differences;
}

Status CheckBestModel(Storage& storage, const std::string& checkpoint_dir,
                      const pb::Manifest& manifest) {
  const pb::KeptModel& best = manifest.verdicts().best();
  for (const pb::Part& part : best.parts()) {
    const Status opened = PartReader::Open(storage, checkpoint_dir, part).status();
    if (!absl::IsDataLoss(opened)) {
      OARLOCK_TRY(opened);
      continue;
    }
    return Error(StatusCode::kDataLoss, Message(opened), ", and the best model, of step ",
                 WithCommas(best.progress().step()),
                 ", needs it. Put it back, or rewind to before that step, or give that model up "
                 "with evaluation.keep_best: false");
  }
  return OkStatus();
}

}  // namespace oarlock
