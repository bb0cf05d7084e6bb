#include "tuning/ladder.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace oarlock {
namespace {

// The shares of the loss that twice the time, and a laxer penalty, must save. Rows that are held
// out at random forgive overfitting that tomorrow's rows do not.
constexpr double kGainOfDoubling = 0.001;
constexpr double kGainOfLaxness = 0.01;

class Climber {
 public:
  explicit Climber(const Ladder& ladder) : ladder_(ladder), best_{ladder.first_epochs} {}

  StatusOr<Rung> Run() {
    OARLOCK_TRY(Try(best_, HUGE_VAL, /*may_double=*/true));
    OARLOCK_TRY(GoUp());
    OARLOCK_TRY(best_.epochs == ladder_.first_epochs ? GoDown() : OkStatus());
    OARLOCK_TRY(Relax());
    return Refined();
  }

 private:
  double Bar(double gain) const {
    // Where the labels are certain, the loss falls by the same share for ever.
    constexpr double kLeastLoss = 0.1;
    const double loss = losses_.at(best_);
    return std::min(loss * (1 - gain), loss - kLeastLoss * gain);
  }

  Status Try(Rung rung, double bar, bool may_double) {
    may_double &= 2 * rung.epochs <= ladder_.most_epochs;
    OARLOCK_ASSIGN(const double loss, ladder_.loss(rung, may_double ? bar : -HUGE_VAL));
    losses_[rung] = loss;
    if (loss < bar) best_ = rung;
    return OkStatus();
  }

  Status GoUp() {
    for (Rung next = best_; next == best_ && 2 * next.epochs <= ladder_.most_epochs;) {
      next.epochs *= 2;
      OARLOCK_TRY(Try(next, Bar(kGainOfDoubling), /*may_double=*/true));
    }
    return OkStatus();
  }

  Status GoDown() {
    for (Rung next = best_; next == best_ && next.epochs > 1;) {
      next.epochs /= 2;
      OARLOCK_TRY(Try(next, Bar(0), /*may_double=*/false));
    }
    return OkStatus();
  }

  // Under far too hard a penalty nothing is learned, so a run that gains nothing ends no search.
  Status Relax() {
    const int most = ladder_.most_laxness();
    for (int laxness = 1; laxness <= most; ++laxness) {
      const Rung next{laxness == 1 ? best_.epochs : std::max(best_.epochs, ladder_.first_epochs),
                      laxness};
      OARLOCK_TRY(Try(next, Bar(kGainOfLaxness), /*may_double=*/true));
      if (losses_.at(next) > losses_.at(best_) * (1 + kGainOfLaxness)) break;
      OARLOCK_TRY(best_ == next ? GoUp() : OkStatus());
    }
    return OkStatus();
  }

  Rung Refined() const {
    const auto below = losses_.find({best_.epochs / 2, best_.laxness});
    const auto above = losses_.find({best_.epochs * 2, best_.laxness});
    if (below == losses_.end() || above == losses_.end()) return best_;
    const double bend = below->second - 2 * losses_.at(best_) + above->second;
    if (!std::isfinite(bend) || bend <= 0) return best_;
    const double doublings = std::clamp((below->second - above->second) / (2 * bend), -0.5, 0.5);
    return {static_cast<int>(std::lround(best_.epochs * std::exp2(doublings))), best_.laxness};
  }

  const Ladder& ladder_;
  Rung best_;
  std::map<Rung, double> losses_;
};

}  // namespace

StatusOr<Rung> Climb(const Ladder& ladder) { return Climber(ladder).Run(); }

}  // namespace oarlock
