// What a job tells its user when it stops because the tables are full.
#include "checkpoint/part.h"
#include "master/master.h"

namespace oarlock {

std::string Master::FullTablesAdvice() {
  const pb::TablesConfig& tables = config_.job.tables();
  std::string advice = "raise tables.memory";
  if (tables.has_when_full()) {
    advice += ", as frozen rows are never evicted";
  } else if (tables.track_use()) {
    advice += ", or set tables.when_full: evict";
  }
  return Cat("the tables have outgrown tables.memory: ", tables.memory(), ", with ",
             Count(TableRows(saver_.committed()), "row"), ". Step ", WithCommas(step()),
             " is saved. To train on, ", advice,
             ", and run again. A new job needs less with tables.admit_after, tables.precision: "
             "fp16 or optimizer.sparse.type: rowwise_adagrad");
}

}  // namespace oarlock
