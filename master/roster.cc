#include "master/roster.h"

#include <algorithm>

#include "table/tablet.h"

namespace oarlock {
namespace {

bool Holds(const pb::Caller& caller, const Seat& seat) {
  return seat.holder && seat.holder->caller().incarnation() == caller.incarnation();
}

Status Replaced() {
  return absl::PermissionDeniedError("another process has taken this one's place");
}

}  // namespace

Status CheckSizes(const Sizes& sizes, const pb::TrainConfig& train) {
  if (sizes.trainers > train.lanes()) {
    return Mistake(sizes.trainers, " trainers need as many lanes, but train.lanes is ",
                   train.lanes(), "; it is fixed when a job is created");
  }
  if (sizes.trainers < 1 || sizes.pservers < 0 || sizes.pservers > kTablets) {
    return Mistake("a job needs a trainer, and can have at most ", kTablets, " pservers");
  }
  return OkStatus();
}

template <typename Predicate>
Roster::Seats Roster::Where(Predicate predicate) {
  Seats seats;
  for (auto& [place, seat] : seats_) {
    if (predicate(seat)) seats.push_back(&seat);
  }
  return seats;
}

Roster::Seats Roster::All() {
  return Where([](const Seat&) { return true; });
}
Roster::Seats Roster::Active() {
  return Where([](const Seat& seat) { return seat.active; });
}
Roster::Seats Roster::Active(pb::Role role) {
  return Where([role](const Seat& seat) { return seat.active && seat.role == role; });
}

Roster::Roster(const Sizes& sizes, double now_seconds) {
  Resize(sizes, now_seconds);
  for (Seat* seat : All()) {
    seat->active = seat->wanted;
    seat->rank = seat->index % kMastersPserver;
  }
}

bool Roster::InSizes(const Seat& seat) const {
  if (seat.role == pb::TRAINER) return seat.index < sizes_.trainers;
  return seat.index == kMastersPserver ? sizes_.pservers == 0 : seat.index < sizes_.pservers;
}

bool Roster::IsWanted(const Seat& seat) const {
  return InSizes(seat) && !(seat.role == pb::TRAINER && sizes_.departed.contains(seat.index));
}

void Roster::Resize(const Sizes& sizes, double now_seconds) {
  sizes_ = sizes;
  const auto add = [&](pb::Role role, int index) {
    seats_.try_emplace({role, index}, Seat{role, index});
  };
  for (int i = 0; i < sizes.trainers; ++i) add(pb::TRAINER, i);
  for (int i = 0; i < sizes.pservers; ++i) add(pb::PSERVER, i);
  if (sizes.pservers == 0) add(pb::PSERVER, kMastersPserver);
  for (Seat* seat : All()) {
    seat->wanted = IsWanted(*seat);
    seat->left_out = false;
    if (!seat->active) seat->empty_seconds = now_seconds;
  }
  DismissTheUnneeded();
}

bool Roster::Release(Seat& trainer) {
  const auto goes_on = [&](const Seat& seat) {
    return seat.role == pb::TRAINER && &seat != &trainer && seat.wanted && seat.present;
  };
  if (Where(goes_on).empty()) return false;
  trainer.wanted = false;
  sizes_.departed.insert(trainer.index);
  DismissTheUnneeded();
  return true;
}

void Roster::DismissTheUnneeded() {
  for (Seat* seat : Where([](const Seat& s) { return !s.wanted && !s.active && s.holder; })) {
    dismissed_.insert(seat->holder.value_or(pb::JoinRequest()).caller().incarnation());
    *seat = {seat->role, seat->index};
  }
}

StatusOr<Seat*> Roster::SeatFor(const pb::JoinRequest& request) {
  const pb::Caller& caller = request.caller();
  if (replaced_.contains(caller.incarnation())) return Replaced();
  if (IsDismissed(caller)) return nullptr;
  if (caller.role() != pb::TRAINER && caller.role() != pb::PSERVER) {
    return Mistake("only trainers and pservers join a job");
  }
  const Seats seats = Where([&](const Seat& seat) {
    return seat.role == caller.role() && (InSizes(seat) || seat.active) &&
           (caller.index() < 0 ? seat.index != kMastersPserver : seat.index == caller.index());
  });
  if (const auto own = std::ranges::find_if(seats, [&](Seat* s) { return Holds(caller, *s); });
      own != seats.end()) {
    return *own;
  }
  if (const auto free = std::ranges::find(seats, false, &Seat::present); free != seats.end())
    return *free;
  if (caller.index() < 0) {
    return Error(StatusCode::kUnavailable, "the job has all its ", RoleName(caller.role()), "s");
  }
  // One that served an earlier master may have been frozen, and replaced meanwhile.
  const bool is_old = caller.generation() != 0;
  if (!seats.empty()) return is_old ? StatusOr<Seat*>(Replaced()) : seats[0];
  if (is_old) {
    dismissed_.insert(caller.incarnation());
    return nullptr;
  }
  return Mistake("the job has ",
                 Count(caller.role() == pb::TRAINER ? sizes_.trainers : sizes_.pservers,
                       RoleName(caller.role())),
                 ", so there is no index ", caller.index());
}

void Roster::Admit(const pb::JoinRequest& request, Seat& seat, double now_seconds) {
  if (!Holds(request.caller(), seat)) {
    if (seat.holder) replaced_.insert(seat.holder->caller().incarnation());
    if (seat.role == pb::TRAINER && request.caller().generation() == 0)
      sizes_.departed.erase(seat.index);
    seat.wanted = IsWanted(seat);
    seat.report.Clear();
  }
  seat.holder = request;
  seat.present = true;
  seat.left_out = false;
  seat.heard_seconds = now_seconds;
}

StatusOr<Seat*> Roster::Find(const pb::Caller& caller, double now_seconds) {
  if (replaced_.contains(caller.incarnation()) || IsDismissed(caller)) return Replaced();
  const auto place = seats_.find({caller.role(), caller.index()});
  if (place == seats_.end() || !Holds(caller, place->second)) {
    return absl::NotFoundError("the caller has not joined this master");
  }
  Seat& seat = place->second;
  seat.present = true;
  seat.left_out = false;
  seat.heard_seconds = now_seconds;
  return &seat;
}

bool Roster::IsComplete() {
  return std::ranges::all_of(Active(), &Seat::present) && !Where([](const Seat& s) {
                                                             return s.role == pb::TRAINER &&
                                                                    s.wanted && s.present;
                                                           }).empty();
}

bool Roster::CanChange(pb::Role role) {
  bool differs = false;
  bool any = false;
  for (const Seat* seat : Where([role](const Seat& s) { return s.role == role && !s.left_out; })) {
    if (seat->wanted && !seat->present) return false;
    differs |= seat->wanted != seat->active;
    any |= seat->wanted;
  }
  return differs && any;
}

bool Roster::IsResizing() {
  return !Where([](const Seat& seat) {
            return seat.wanted != seat.active && !seat.left_out;
          }).empty();
}

void Roster::Change(pb::Role role) {
  int rank = 0;
  for (Seat* seat : Where([role](const Seat& s) { return s.role == role; })) {
    seat->active = seat->wanted && seat->present;
    if (seat->active) seat->rank = rank++;
  }
  DismissTheUnneeded();
}

bool Roster::AnyTask() {
  return std::ranges::any_of(seats_,
                             [](const auto& entry) { return entry.second.task.has_value(); });
}

pb::Task& Roster::Give(Seat& seat, const pb::Term& term, double now_seconds) {
  pb::Task& task = seat.task.emplace();
  task.set_id(++tasks_given_);
  *task.mutable_term() = term;
  seat.unfetched_seconds = now_seconds;
  return task;
}

void Roster::VoidTasks() {
  void_below_ = tasks_given_ + 1;
  for (auto& [place, seat] : seats_) seat.task.reset();
}

int Roster::ExclusiveGpus() {
  std::set<std::string> gpus;
  for (const Seat* seat : Active(pb::TRAINER)) {
    if (seat->gpus() == 0) return 0;
    for (const std::string& gpu : seat->holder->gpus()) {
      if (!gpus.insert(gpu).second) return 0;
    }
  }
  return static_cast<int>(gpus.size());
}

}  // namespace oarlock
