#pragma once

#include <deque>
#include <functional>
#include <utility>

#include "base/status.h"
#include "master/folder.h"

namespace oarlock {

// The master's queue of work on storage, which must not delay its calls.
//
// A chore has two halves. `work` takes the MasterFolder, runs beside the master's other calls, and
// so may use only what it has captured by value, and the constant MasterConfig. It returns a Status
// or a StatusOr. `then` takes that result, runs as one of the master's calls, and returns an error
// if the job is to end. Chores run one at a time, in order, and none touches a folder that is lost.
// Not thread-safe.
class Chores {
 public:
  using Sequel = std::function<Status()>;
  using Chore = std::function<Sequel()>;

  // The default `then`, by which a failure ends the job.
  static Status Require(const Status& result) { return result; }

  explicit Chores(MasterFolder* folder) : folder_(folder) {}

  // The job goes on meanwhile.
  template <typename Work, typename Then = decltype(&Require)>
  void Add(Work work, Then then = &Require) {
    Push(std::move(work), std::move(then), /*is_awaited=*/false);
  }
  // No phase finishes or starts until `then` has run. If the folder is lost, `then` is given that
  // error.
  template <typename Work, typename Then = decltype(&Require)>
  void Await(Work work, Then then = &Require) {
    ++awaited_;
    Push(std::move(work), std::move(then), /*is_awaited=*/true);
  }

  bool idle() const { return queue_.empty() && !is_running_; }
  bool any_awaited() const { return awaited_ > 0; }
  bool has_next() const { return !queue_.empty() && !is_running_; }

  // Needs has_next(). Run the chore, and then its sequel.
  Chore Take() {
    is_running_ = true;
    running_seconds_ = 0;
    Chore chore = std::move(queue_.front());
    queue_.pop_front();
    return chore;
  }

  // Counts `seconds` against the chore that is running, and returns its total.
  double Age(double seconds) { return is_running_ ? running_seconds_ += seconds : 0; }

 private:
  template <typename Work, typename Then>
  void Push(Work work, Then then, bool is_awaited) {
    queue_.emplace_back([this, work = std::move(work), then = std::move(then),
                         is_awaited]() mutable -> Sequel {
      using Result = decltype(work(*folder_));
      const Status lost = folder_->CheckNotLost();
      Result result = lost.ok() ? work(*folder_) : Result(lost);
      return
          [this, then = std::move(then), is_awaited, lost, result = std::move(result)]() mutable {
            is_running_ = false;
            if (is_awaited) --awaited_;
            return lost.ok() || is_awaited ? then(std::move(result)) : lost;
          };
    });
  }

  MasterFolder* folder_;
  std::deque<Chore> queue_;
  bool is_running_ = false;
  double running_seconds_ = 0;
  int awaited_ = 0;
};

}  // namespace oarlock
