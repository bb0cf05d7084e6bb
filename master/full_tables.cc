#include "master/full_tables.h"

#include "checkpoint/part.h"
#include "proto/features.h"

namespace oarlock {

std::string FullTablesAdvice(const pb::Manifest& checkpoint, const Roster::Seats& pservers) {
  const std::string saved = Cat(Count(TableRows(checkpoint), "row"), ". Step ",
                                WithCommas(checkpoint.progress().step()), " is saved");
  constexpr std::string_view kNewJob =
      "A new job needs less with tables.admit_after, tables.precision: fp16 or "
      "optimizer.sparse.type: rowwise_adagrad";
  const pb::TablesConfig& tables = checkpoint.job().tables();
  for (const Seat* seat : pservers) {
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
  if (Evicts(tables)) {
    advice += ", as frozen rows are never evicted";
  } else if (tables.track_use()) {
    advice += ", or set tables.when_full: evict";
  }
  return Cat("the tables have outgrown tables.memory: ", tables.memory(), ", with ", saved,
             ". To train on, ", advice, ", and run again. ", kNewJob);
}

}  // namespace oarlock
