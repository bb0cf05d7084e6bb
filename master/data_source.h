#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "data/order/lanes.h"
#include "master/config.h"
#include "master/job_state.h"

namespace oarlock {

// The rows that a job trains, as a series of segments. A segment is a list of files that is
// indexed, and then trained for all its epochs. A job of fixed files has one, and a job that goes
// by partition has one for each partition. Owns the queue of segments to come and the dealers of
// the present one. Touches no storage. Not thread-safe.
//
// A segment begins only when the end of the one before is committed. The baseline takes it on too,
// so a rollback never leaves a segment. The stored checkpoint does not, and a new master takes the
// same turn again.
class DataSource {
 public:
  using Paths = std::vector<std::string>;

  // What is known of the present segment, and goes with it.
  struct Findings {
    bool is_empty = false;            // It has no rows, and is passed over.
    bool needs_whole_survey = false;  // A sample of it looked wrong.
    bool is_studied = false;
    Paths next_files;  // Of the next segment, until trainers are told of them.
  };

  // Both must outlive it.
  DataSource(const MasterConfig* config, JobState* state) : config_(*config), state_(*state) {}

  // Call it whenever the state has been opened. `pending` follows the baseline's segment.
  void Open(std::vector<NextPartition> pending);

  const std::deque<NextPartition>& pending() const { return pending_; }
  // Whether the job is to train another segment after the present one.
  bool HasNext() const;
  // Whether the present segment needs no more work. Its files are then not read, and may be gone.
  bool IsPast() const;
  // Lists storage, so only a chore may call it.
  static StatusOr<Paths> FilesOf(const MasterConfig& config, const NextPartition& segment);
  // Moves the job on to the first pending segment, which has these files. Returns the spools that
  // nothing needs any more.
  Paths BeginNext(const Paths& files);
  Findings& findings() { return findings_; }

  // Null until the split's files are indexed.
  Dealer* dealer(pb::Split split);
  void SetDealer(pb::Split split, std::vector<pb::FileIndex> files);
  void DropDealer(pb::Split split) { dealers_.erase(split); }
  StatusOr<pb::DealReply> Deal(const pb::DealRequest& request);
  // Where the present segment ends; 0 until it is indexed.
  int64_t EndStep() const;
  bool HasEvaluation() const;

  pb::IndexTask IndexTaskOf(pb::Split split, const std::string& path, int file) const;
  // Notes who was told to index a file before its turn, and so has it at hand.
  void NoteIndexedAhead(std::map<std::string, int> trainers) {
    indexed_ahead_ = std::move(trainers);
  }
  // That trainer's index, or -1.
  int WhoIndexedAhead(const std::string& path) const;

 private:
  Paths UnneededSpools(const Paths& next_files);

  const MasterConfig& config_;
  JobState& state_;
  std::deque<NextPartition> pending_;
  std::map<pb::Split, Dealer> dealers_;
  Findings findings_;
  std::map<std::string, int> indexed_ahead_;
};

}  // namespace oarlock
