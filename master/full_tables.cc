// What a job tells its user when it stops because the tables are full.
#include "checkpoint/part.h"
#include "master/master.h"

namespace oarlock {

std::string Master::FullTablesAdvice() {
  const std::string saved =
      Cat(Count(TableRows(saver_.committed()), "row"), ". Step ", WithCommas(step()), " is saved");
  constexpr std::string_view kNewJob =
      "A new job needs less with tables.admit_after, tables.precision: fp16 or "
      "optimizer.sparse.type: rowwise_adagrad";
  const pb::TablesConfig& tables = config_.job.tables();
  for (const Seat* seat : roster_.Active(pb::PSERVER)) {
    // A late heartbeat may have replaced the report that told of it.
    const std::string& shortage =
        seat->report.shortage().empty() ? seat->measured.shortage() : seat->report.shortage();
    if (shortage.empty()) continue;
    return Cat("memory is running out: ", seat->name(), " ", shortage, ". The job has ", saved,
               ". To train on, give it more memory, or more pservers on other machines",
               tables.track_use() ? ", or a lower tables.memory with tables.when_full: evict" : "",
               ", and run again. ", kNewJob);
  }
  std::string advice = "raise tables.memory";
  if (tables.has_when_full()) {
    advice += ", as frozen rows are never evicted";
  } else if (tables.track_use()) {
    advice += ", or set tables.when_full: evict";
  }
  return Cat("the tables have outgrown tables.memory: ", tables.memory(), ", with ", saved,
             ". To train on, ", advice, ", and run again. ", kNewJob);
}

}  // namespace oarlock
