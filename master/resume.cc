#include "master/resume.h"

#include "checkpoint/part.h"

namespace oarlock {

Status CheckSameFile(const pb::DataFile& saved, const pb::DataFile& now) {
  if (saved.rows() == now.rows() && saved.fingerprint() == now.fingerprint()) return OkStatus();
  return Mistake(saved.path(), " has changed since the job was created: ",
                 saved.rows() == now.rows() ? "it has as many rows, but their content differs"
                                            : Cat("it had ", Count(saved.rows(), "row"),
                                                  " and has ", WithCommas(now.rows())),
                 ". Put the file back, or start anew with another --out, or --overwrite");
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
