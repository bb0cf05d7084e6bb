// Any variable of a trained program as an output.
#pragma once

#include "framework/program.h"
#include "proto/job.pb.h"

namespace oarlock {

// Cuts `program`, which has passed CheckProgram, down to what `outputs` depend on, and `recipe` to
// the features that are then read. The program has one fetch for each output: fp32, fp64 or int64,
// with a row for each of the batch's. An output that cannot be so is a Mistake.
//
// Unless the program has a `logit`, that name stands for the input of the prediction's sigmoid.
Status NarrowToOutputs(const OpRegistry& registry, const Names& outputs, pb::ProgramDesc& program,
                       pb::DataConfig& recipe);

// Leaves `recipe` only the features that `feeds` are made from.
void NarrowRecipe(const Names& feeds, pb::DataConfig& recipe);

}  // namespace oarlock
