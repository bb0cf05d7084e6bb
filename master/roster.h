#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rpc/master_api.h"

namespace oarlock {

// One trainer's or pserver's place in the job, which processes take in turn.
struct Seat {
  pb::Role role = pb::TRAINER;
  int index = 0;

  bool wanted = false;    // The job is to have it.
  bool active = false;    // It is in the present view.
  bool left_out = false;  // It is wanted, but nothing waits for it.

  std::optional<pb::JoinRequest> holder;
  bool present = false;      // Held, and not silent for too long.
  double heard_seconds = 0;  // When the holder last called.
  double empty_seconds = 0;  // Since when it is not present.
  int64_t resident_bytes = 0;
  pb::Report report;
  pb::Report measured;  // A pserver's, before the last cut. A late heartbeat must not undo it.

  std::optional<pb::Task> task;             // Given, and not finished.
  std::optional<double> unfetched_seconds;  // Since when a task waits for the holder to ask.
  int rank = 0;                             // Among the active seats of its role.

  int gpus() const { return holder ? holder->gpus_size() : 0; }
  std::string name() const {
    return index == kMastersPserver ? "the master's pserver" : Cat(RoleName(role), " ", index);
  }
};

struct Sizes {
  int trainers = 1;
  int pservers = 0;        // With none, the master's process holds the tables.
  std::set<int> departed;  // Trainers that left, and have not come back.
  bool operator==(const Sizes&) const = default;
};

Status CheckSizes(const Sizes& sizes, const pb::TrainConfig& train);

// Who is in the job, who is to be, and which task each has. Owns the seats, whose addresses never
// change. Not thread-safe. A call that fails changes nothing.
class Roster {
 public:
  using Seats = std::vector<Seat*>;

  Roster(const Sizes& sizes, double now_seconds);

  const Sizes& sizes() const { return sizes_; }
  // These two change only who is wanted.
  void Resize(const Sizes& sizes, double now_seconds);
  // False, and nothing changes, if no other trainer would be left.
  bool Release(Seat& trainer);

  // Trainers first, each by index.
  Seats All();
  Seats Active();
  Seats Active(pb::Role role);

  // The seat that the request asks for, or a free one. A named seat is given even if it is held:
  // whoever starts a replacement knows of a death before the master does. Null for a process that
  // served an earlier master, and is no longer needed.
  StatusOr<Seat*> SeatFor(const pb::JoinRequest& request);
  // The last holder is refused from now on.
  void Admit(const pb::JoinRequest& request, Seat& seat, double now_seconds);
  // Also notes that the caller is alive.
  StatusOr<Seat*> Find(const pb::Caller& caller, double now_seconds);
  // Whether the caller is to exit, as the job goes on without it.
  bool IsDismissed(const pb::Caller& caller) const {
    return dismissed_.contains(caller.incarnation());
  }

  // Whether all that a new view waits for are there.
  bool IsComplete();
  // Whether the wanted seats of a role differ from the active ones, and are ready to take over.
  bool CanChange(pb::Role role);
  bool IsResizing();
  // Makes the wanted seats of a role that are there the active ones. Dismisses those that are
  // neither.
  void Change(pb::Role role);

  // Replaces the seat's task with an empty one, which the caller fills in.
  pb::Task& Give(Seat& seat, const pb::Term& term, double now_seconds);
  // Members drop their tasks when they next hear of `void_below`.
  void VoidTasks();
  bool AnyTask();
  int64_t tasks_given() const { return tasks_given_; }
  int64_t void_below() const { return void_below_; }

  // The number of the active trainers' GPUs; 0 if a trainer has none, or two share one.
  int ExclusiveGpus();

 private:
  template <typename Predicate>
  Seats Where(Predicate predicate);
  bool InSizes(const Seat& seat) const;
  bool IsWanted(const Seat& seat) const;
  void DismissTheUnneeded();

  Sizes sizes_;
  std::map<std::pair<pb::Role, int>, Seat> seats_;  // None is ever removed.
  std::set<uint64_t> replaced_;
  std::set<uint64_t> dismissed_;
  int64_t tasks_given_ = 0;
  int64_t void_below_ = 0;
};

}  // namespace oarlock
