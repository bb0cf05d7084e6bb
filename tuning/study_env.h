#pragma once

#include "base/storage.h"
#include "base/thread_pool.h"
#include "data/features/side_table.h"
#include "data/formats/spool.h"
#include "framework/op.h"

namespace oarlock {

// What a study or a trial needs from its trainer. The pool's threads may call `wanted` at once.
struct StudyEnv {
  const OpRegistry* ops = nullptr;
  Storage* storage = nullptr;
  ThreadPool* pool = nullptr;
  SideTables side_tables;
  StillWanted wanted = OkStatus;
};

}  // namespace oarlock
