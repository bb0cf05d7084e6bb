// A figure is a fault only if it is far from that of every recent partition, and chance does not
// explain the distance. So a lasting change is accepted once, and the days that follow it pass.
#include "master/partition_faults.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "data/files/partitions.h"
#include "master/drift.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Texts = std::vector<std::string>;
using Partitions = std::vector<pb::DataPartition>;

// Fewer rows may all come from one visitor, so they neither stop a job nor set a standard.
constexpr int64_t kLeastRows = 100;
// Chance goes this far about once in ten million times.
constexpr double kStandardErrors = 5.3;

struct Share {
  double hits = 0;
  double rows = 0;

  double value() const { return hits / rows; }
  std::string Text() const { return absl::StrFormat("%.3g%%", 100 * value()); }
};
using Shares = std::vector<Share>;

Share Sum(const Shares& shares) {
  Share sum;
  for (const Share& each : shares) sum = {sum.hits + each.hits, sum.rows + each.rows};
  return sum;
}

// The likelihood ratio test of two samples, which holds for shares near 0 and 1 too.
bool IsBeyondChance(Share a, Share b) {
  const auto fit = [](Share share) {
    const auto term = [&](double count) {
      return count > 0 ? count * std::log(count / share.rows) : 0;
    };
    return term(share.hits) + term(share.rows - share.hits);
  };
  return 2 * (fit(a) + fit(b) - fit(Sum({a, b}))) > kStandardErrors * kStandardErrors;
}

bool AreOddsFarApart(Share a, Share b) {
  constexpr double kFactor = 4;
  const double low = std::min(a.value(), b.value());
  const double high = std::max(a.value(), b.value());
  return high * (1 - low) > kFactor * low * (1 - high);
}

class Judge {
 public:
  Judge(const pb::Manifest& manifest, const Archive& archive)
      : manifest_(manifest),
        archived_(archive.lists()),
        data_(manifest.job().data()),
        partition_(CurrentPartition(manifest)),
        survey_(partition_.survey()),
        recent_(RecentPartitions(manifest, /*skipped=*/1)) {}

  Texts Faults() && {
    CheckRows();
    if (survey_.rows() < kLeastRows) return faults_;
    KeepStandards();
    for (int label = 0; label < survey_.label_sums_size(); ++label) {
      if (LabelledRows(survey_, label) < kLeastRows) {
        CheckLabelled(label);
      } else if (IsRegression(data_, label)) {
        CheckMean(label);
      } else {
        CheckRate(label);
        CheckRanking(label);
      }
    }
    for (const pb::Survey::Feature& feature : survey_.features()) CheckPresence(feature);
    return faults_;
  }

 private:
  static Share RateOf(const pb::Survey& survey, int label) {
    return {survey.label_sums(label), static_cast<double>(LabelledRows(survey, label))};
  }

  void CheckLabelled(int label) {
    const auto labelled = [&](const pb::Survey& survey) {
      return Share{RateOf(survey, label).rows, static_cast<double>(survey.rows())};
    };
    Shares before;
    for (const pb::DataPartition& each : recent_) before.push_back(labelled(each.survey()));
    const Share now = labelled(survey_);
    if (before.empty() || now.hits > 0 || !IsBeyondChance(now, Sum(before)) ||
        std::ranges::count(before, 0, &Share::hits) > 0)
      return;
    faults_.push_back(Cat("every label", OfLabel(data_, label), " is missing, and ",
                          Sum(before).Text(), " of the rows had one before"));
  }

  // After a quiet spell, the last partition that was large enough sets the standard.
  void KeepStandards() {
    const auto is_standard = [&](const pb::DataPartition& earlier) {
      return &earlier != &partition_ && earlier.survey().rows() >= kLeastRows &&
             earlier.survey().label_sums_size() == survey_.label_sums_size();
    };
    std::erase_if(recent_, std::not_fn(is_standard));
    for (const auto* list : {&manifest_.data_partitions(), &archived_.data_partitions(),
                             &manifest_.parent().partitions()}) {
      const auto last = std::find_if(list->rbegin(), list->rend(), is_standard);
      if (recent_.empty() && last != list->rend()) recent_.push_back(*last);
    }
  }

  void CheckRows() {
    // A source that sends so few rows at times may well send none, or the same again.
    constexpr int64_t kQuietRows = 20;
    const auto is_quiet = [](const pb::DataPartition& each) {
      return !each.is_late() && each.rows() > 0 && each.rows() < kQuietRows;
    };
    // With no files, all of it is excluded.
    if (partition_.rows() == 0 && !partition_.files().empty() &&
        std::ranges::none_of(recent_, is_quiet)) {
      faults_.emplace_back("it has no rows");
    }
    absl::flat_hash_set<uint64_t> own_files;
    for (const pb::TrainedFile& file : partition_.files()) own_files.insert(file.fingerprint());
    const auto check = [&](const pb::DataPartition& earlier) {
      if (!MayRepeat(earlier, own_files)) return;
      const int64_t rows = RepeatedRows(partition_, earlier);
      if (rows < kQuietRows || !faults_.empty()) return;
      faults_.push_back(Cat(rows == partition_.rows() ? "it has" : "some of its files have",
                            " the same rows as ", Escape(earlier.name())));
    };
    for (const pb::DataPartition& earlier : archived_.data_partitions()) check(earlier);
    for (int i = 0; i + 1 < manifest_.data_partitions_size(); ++i)
      check(manifest_.data_partitions(i));
    // A job may go over its parent's partitions again, as with new features.
    for (const pb::DataPartition& earlier : manifest_.parent().partitions()) {
      if (!(RootOf(partition_.entry()) + "/").ends_with(LastNameOf(earlier))) check(earlier);
    }
  }

  // Every earlier partition is asked, so this allocates nothing.
  bool MayRepeat(const pb::DataPartition& earlier,
                 const absl::flat_hash_set<uint64_t>& own_files) const {
    return earlier.fingerprint() == partition_.fingerprint() ||
           std::ranges::any_of(earlier.files(), [&](const pb::TrainedFile& file) {
             return own_files.contains(file.fingerprint());
           });
  }

  // The end of its path, from its name on, between slashes.
  static std::string LastNameOf(const pb::DataPartition& partition) {
    const std::string root = RootOf(partition.entry()) + "/";
    const size_t begin = root.rfind(Cat("/", partition.name(), "/"));
    return root.substr(begin != std::string::npos ? begin : root.rfind('/', root.size() - 2));
  }

  void CheckRate(int label) {
    // With nothing to compare with, it takes this many rows for one class to be a fault.
    constexpr int64_t kLeastRowsAlone = 1000;
    const Share now = RateOf(survey_, label);
    Shares before;
    for (const pb::DataPartition& each : recent_) {
      if (LabelledRows(each.survey(), label) > 0) before.push_back(RateOf(each.survey(), label));
    }
    const bool is_one_class = now.hits == now.rows || (now.hits == 0 && IsBinary(data_, label));
    const std::string all = Cat("every label", OfLabel(data_, label), " is ", now.value(), " in ",
                                Count(LabelledRows(survey_, label), "row"));
    if (before.empty()) {
      if (is_one_class && (label == 0 || IsMulticlass(data_)) && survey_.rows() >= kLeastRowsAlone)
        faults_.push_back(all);
      return;
    }
    const Share usual = Sum(before);
    if (!IsBeyondChance(now, usual)) return;
    if (is_one_class) {
      faults_.push_back(all);
    } else if (std::ranges::all_of(before, std::bind_front(AreOddsFarApart, now))) {
      faults_.push_back(Cat("the label rate", OfLabel(data_, label), " is ", now.Text(),
                            ", and was ", usual.Text(), " before"));
    }
  }

  // Flipped labels leave a rate near a half as it was, but turn the model's ranking round.
  void CheckRanking(int label) {
    constexpr double kLeastUsualAuc = 0.55;
    constexpr double kMostAuc = 0.45;
    constexpr double kMostAucAlone = 0.35;
    const pb::Figures& figures = FiguresOf(survey_, label);
    if (!figures.has_auc()) return;
    double most = kMostAucAlone;
    for (const pb::DataPartition& each : recent_) {
      const pb::Figures& before = FiguresOf(each.survey(), label);
      if (before.has_auc() && before.auc() > kLeastUsualAuc) most = kMostAuc;
    }
    // That of the rank sum, for a model that knows nothing.
    const Share rate = RateOf(survey_, label);
    const double noise = std::sqrt((rate.rows + 1) / (12 * rate.hits * (rate.rows - rate.hits)));
    if (figures.auc() >= std::min(most, 0.5 - kStandardErrors * noise)) return;
    faults_.push_back(
        absl::StrFormat("the model's AUC%s on it is %.3f, as if its labels were flipped",
                        OfLabel(data_, label), figures.auc()));
  }

  // The model's errors stand for the spread of the labels.
  void CheckMean(int label) {
    constexpr double kFarErrors = 3;
    const double mean = RateOf(survey_, label).value();
    const double root = std::sqrt(RateOf(survey_, label).rows);
    const double noise = FiguresOf(survey_, label).rmse() / root;
    std::optional<double> usual;
    for (const pb::DataPartition& each : recent_) {
      const pb::Figures& figures = FiguresOf(each.survey(), label);
      if (LabelledRows(each.survey(), label) == 0 || (!figures.has_rmse() && mean != 0)) continue;
      usual = RateOf(each.survey(), label).value();
      // Labels that are all 0 need not be far off to be wrong.
      const double least = mean == 0 ? 0 : kFarErrors * figures.rmse();
      if (std::abs(mean - *usual) <=
          std::max(least, kStandardErrors * std::max(noise, figures.rmse() / root)))
        return;
    }
    if (!usual) return;
    faults_.push_back(absl::StrFormat("the mean label%s is %.4g, and was %.4g before",
                                      OfLabel(data_, label), mean, *usual));
  }

  void CheckPresence(const pb::Survey::Feature& feature) {
    // A feature that fewer rows have may come and go, as a campaign does.
    constexpr double kLeastUsualShare = 0.05;
    constexpr double kFall = 50;
    const auto presence = [](const pb::Survey& survey, const pb::Survey::Feature& of) {
      const auto rows = static_cast<double>(survey.rows());
      return Share{rows - static_cast<double>(of.missing_rows()), rows};
    };
    const Share now = presence(survey_, feature);
    Shares before;
    for (const pb::DataPartition& each : recent_) {
      const auto& features = each.survey().features();
      const auto found = std::ranges::find(features, feature.name(), &pb::Survey::Feature::name);
      if (found == features.end()) continue;
      before.push_back(presence(each.survey(), *found));
      if (before.back().value() < std::max(kLeastUsualShare, kFall * now.value())) return;
    }
    if (before.empty() || !IsBeyondChance(now, Sum(before))) return;
    faults_.push_back(Cat(Quote(feature.name()), " has a value in ", now.Text(),
                          " of its rows, and had one in ", Sum(before).Text(), " before"));
  }

  const pb::Manifest& manifest_;
  const pb::Manifest& archived_;
  const pb::DataConfig& data_;
  const pb::DataPartition& partition_;
  const pb::Survey& survey_;
  Partitions recent_;
  Texts faults_;
};

}  // namespace

Texts PartitionFaults(const pb::Manifest& manifest, const Archive& archive) {
  if (manifest.data_partitions().empty() ||
      IsAccepted(manifest.job().data(), CurrentPartition(manifest)))
    return {};
  return Judge(manifest, archive).Faults();
}

Status CheckLooksRight(const pb::Manifest& manifest, const Archive& archive) {
  const Texts faults = PartitionFaults(manifest, archive);
  if (faults.empty()) return OkStatus();
  const pb::DataPartition& partition = CurrentPartition(manifest);
  const std::string left_out = partition.is_late() ? manifest.files(0).path() : partition.entry();
  // A job needs some rows to train.
  const bool is_all = !partition.is_late() && manifest.job().data().train_size() == 1;
  std::string advice = "Correct its files and run again";
  if (!is_all) {
    advice += ", or leave it out with data.exclude: " + Escape(left_out);
  } else if (manifest.has_parent()) {
    advice +=
        ", or leave it out by starting the next job from " + Escape(manifest.parent().job_dir());
  }
  if (!is_all || partition.rows() > 0)
    advice += ", or train it anyway with data.accept: " + Escape(partition.name());
  return Error(StatusCode::kFailedPrecondition, "stopped before partition ",
               Escape(partition.name()), ", which looks wrong: ", absl::StrJoin(faults, "; "),
               ". None of it is trained. ", advice);
}

}  // namespace oarlock
