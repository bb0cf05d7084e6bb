// The rules for a job's labels.
#pragma once

#include "data/formats/format.h"
#include "job/job_file.h"
#include "settings/defaults.h"

namespace oarlock {

// Completes the labels and their objectives. `stored` is null for a job that starts afresh.
Status CompleteLabels(const FormatTraits& format, const StoredJob* stored, pb::Job& job);

// For a multiclass label with no data.classes, it reads the label of every training row. A class
// that a sample missed could never be learned.
Status FindClasses(Storage& storage, const JobContext& context, pb::DataConfig& data);

// Gives a warm start that keeps the dense weights the label_mean and label_stddev that those were
// trained with. That may be only the first few, and a study then fits the rest.
void InheritMoments(const pb::DataConfig& parent, pb::Job& job);

// Has a built-in model for classes start as if all were equally common. The classes must be known.
void StartAtEvenOdds(pb::Job& job);

}  // namespace oarlock
