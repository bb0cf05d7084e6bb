#pragma once

#include <string>
#include <vector>

#include "base/storage.h"
#include "proto/job.pb.h"

namespace oarlock {

// What is known of a job apart from its file.
struct JobContext {
  std::string job_dir;             // Files in it are data only if an entry points there.
  const pb::Job* saved = nullptr;  // The job that is resumed, if any.
  bool is_restart = false;         // The run has begun, and keeps the side tables that it has.
  std::vector<std::string>* notes = nullptr;  // Gets what the files showed. It may be null.

  void Note(std::string text) const {
    if (notes != nullptr) notes->push_back(std::move(text));
  }
};

struct JobText {
  std::string text;
  std::string folder;  // That its paths start from.
};
StatusOr<JobText> ReadJobText(Storage& storage, const std::string& path);

// Reads and checks a job file, and puts it in its one canonical form: absolute paths, a known
// format, case-folded column names, features sorted by name, and every default written out. An
// omitted key may take its value from the resumed job or from the parent: see settings/defaults.h.
// Loading that form again changes nothing.
StatusOr<pb::Job> LoadJobFile(Storage& storage, const std::string& path,
                              const std::vector<std::string>& overrides,
                              const JobContext& context = {});

}  // namespace oarlock
