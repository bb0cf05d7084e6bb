#include "master/id_book.h"

#include <set>

#include "checkpoint/ids.h"
#include "data/features/keys.h"
#include "data/features/vector_file.h"
#include "proto/features.h"

namespace oarlock {

StatusOr<std::vector<std::string>> IdBook::Open(const pb::Manifest& manifest) {
  std::vector<std::string> warnings;
  for (const std::string& name : manifest.id_parts()) {
    const StatusOr<pb::Ids> ids = ReadIdPart(*storage_, dir_, name);
    if (absl::IsDataLoss(ids.status())) {
      warnings.push_back(Message(ids.status()) + "; its ids are stored anew as they come again");
      continue;
    }
    OARLOCK_TRY(ids.status());
    for (const uint64_t key : ids->keys()) ids_.AddKnown(key);
    parts_.push_back({name, ids->ByteSizeLong()});
  }
  return warnings;
}

Status IdBook::Begin(const pb::Job& job, const pb::Manifest* parent,
                     const std::string& parent_checkpoint_dir) {
  std::set<uint32_t> inherited;
  for (const pb::SparseColumn& feature : job.data().sparse()) {
    if (!feature.keep_ids()) continue;
    if (parent != nullptr && !Resets(job.train(), pb::RESET_TABLES) &&
        FindSparse(parent->job().data(), feature.name()) >= 0) {
      inherited.insert(FeatureId(feature.name()));
    } else if (feature.has_init_from()) {
      OARLOCK_TRY(ReadVectors(*storage_, job.data(), feature, /*width=*/0, &ids_,
                              [](uint64_t, std::span<const float>) { return OkStatus(); }));
    }
  }
  if (parent == nullptr || inherited.empty()) return OkStatus();
  const auto take = [&](const pb::Ids& ids) {
    for (int i = 0; i < ids.keys_size(); ++i) {
      if (inherited.contains(ids.features(i))) ids_.Add(ids.keys(i), ids.features(i), ids.texts(i));
    }
  };
  return Annotate(ReadIds(*storage_, parent_checkpoint_dir, *parent, take), "train.init_from");
}

void IdBook::Add(const pb::Ids& ids) {
  for (int i = 0; i < ids.keys_size(); ++i) ids_.Add(ids.keys(i), ids.features(i), ids.texts(i));
}

Status IdBook::Save(const std::string& prefix, pb::Manifest& manifest) {
  for (std::vector<pb::Ids>& chunks = ids_.chunks(); !chunks.empty();
       chunks.erase(chunks.begin())) {
    pb::Ids ids = chunks.front();
    // A part takes in those before it that are not much larger, so they stay few.
    size_t kept = parts_.size();
    for (; kept > 0 && parts_[kept - 1].bytes <= std::min(2 * ids.ByteSizeLong(), kPartBytes / 2);
         --kept) {
      OARLOCK_ASSIGN(const pb::Ids earlier, ReadIdPart(*storage_, dir_, parts_[kept - 1].name));
      ids.MergeFrom(earlier);
    }
    const std::string name = Cat(prefix, parts_written_++);
    OARLOCK_TRY(WriteIdPart(*storage_, dir_, name, ids));
    parts_.resize(kept);
    parts_.push_back({name, ids.ByteSizeLong()});
  }
  manifest.clear_id_parts();
  for (const Stored& part : parts_) manifest.add_id_parts(part.name);
  return OkStatus();
}

}  // namespace oarlock
