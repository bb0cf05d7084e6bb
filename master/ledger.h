#pragma once

#include <map>
#include <optional>

#include "proto/master.pb.h"

namespace oarlock {

// A set of batches, as runs.
class BatchSet {
 public:
  bool Contains(int64_t batch) const;
  // None of them may be in the set.
  void Add(int64_t begin, int64_t end);
  // Takes out up to `most` from the front. Empty if the set is.
  pb::Batches TakeFirst(int64_t most);
  // Those below `end` that are not in the set.
  BatchSet Complement(int64_t end) const;

  int64_t size() const { return size_; }
  const std::map<int64_t, int64_t>& runs() const { return runs_; }

 private:
  std::map<int64_t, int64_t> runs_;  // From begin to end.
  int64_t size_ = 0;
};

struct Staleness {
  int64_t steps = 0;
  int64_t sum = 0;
  int64_t most = 0;
  int64_t recomputed = 0;
};

// The books of async training: which batches are trained, and which push became which step. A batch
// is trained when it is entered here, and each is entered once. Not thread-safe.
class Ledger {
 public:
  void Restore(const pb::Manifest& manifest);
  void Store(pb::Manifest& manifest) const;
  bool HasAll(int64_t total) const { return trained_.Complement(total).size() == 0; }

  // Voids all leases, and opens the batches that are left of `total`.
  void StartRound(int64_t total);
  pb::Batches Lease(int sender, int senders);
  // The step that the push becomes, or none. A repeat gets the same answer. `is_new` tells whether
  // it became one now.
  std::optional<int64_t> Commit(const pb::CommitRequest& request, int sender, int64_t most_stale,
                                bool open, bool& is_new);

  // Each sender's last, which the pservers may not have heard of. They belong to one view.
  void AddGrants(google::protobuf::RepeatedPtrField<pb::Grant>& grants) const;
  void ForgetSenders() { senders_.clear(); }

  const Staleness& staleness() const { return staleness_; }

 private:
  struct Sender {
    std::optional<pb::Grant> grant;
    int64_t judged_attempt = -1;
    int64_t lease_size = 1;
  };

  BatchSet trained_;
  BatchSet open_;
  std::map<int, Sender> senders_;
  Staleness staleness_;
};

}  // namespace oarlock
