#include "engine/restore/inheritance.h"

#include <numeric>

#include <absl/strings/str_join.h>

#include "checkpoint/stored_rows.h"
#include "data/features/keys.h"
#include "engine/plan/column_names.h"
#include "proto/features.h"
#include "settings/defaults.h"
#include "table/tablet.h"

namespace oarlock {
namespace {

int64_t WidthOf(const DensePlacement& parameter) {
  return parameter.shape.empty() ? 1 : parameter.shape.back();
}

// None if the axes cannot be matched.
std::optional<std::vector<int64_t>> MatchAxis(const Names& theirs, int64_t their_size,
                                              const Names& own, int64_t size, int64_t lacking) {
  std::vector<int64_t> sources(size, lacking);
  if (theirs.empty() || own.empty() || theirs == own) {
    if (size != their_size) return {};
    std::iota(sources.begin(), sources.end(), 0);
    return sources;
  }
  std::map<std::string, int64_t> positions;
  for (const std::string& name : theirs) positions.emplace(name, positions.size());
  if (positions.size() != theirs.size()) return {};
  for (int64_t i = 0; i < size; ++i) {
    if (const auto found = positions.find(own[i]); found != positions.end())
      sources[i] = found->second;
  }
  return sources;
}

// A layer's matrices are named after their inputs, whose numbered names shift when one is added.
std::string NameInParent(const std::string& name, const ParameterAxes& axes,
                         const std::map<std::string, ParameterAxes>& theirs) {
  const auto layer = [](const std::string& matrix) {
    return matrix.substr(0, matrix.find(".weight."));
  };
  const auto is_it = [&](const auto& each) {
    return layer(each.first) == layer(name) && each.second.rows == axes.rows;
  };
  if (axes.rows.empty() || std::ranges::count_if(theirs, is_it) != 1) return name;
  return std::ranges::find_if(theirs, is_it)->first;
}

std::set<uint32_t> FeaturesOf(const ModelPlan& plan, size_t table) {
  std::set<uint32_t> ids;
  for (const int feature : plan.columns.table_features[table])
    ids.insert(plan.feature_ids[feature]);
  return ids;
}

// Each feature's settings, by its name.
std::map<std::string, std::string> FeaturesByName(const pb::DataConfig& data) {
  std::map<std::string, std::string> features;
  pb::DataConfig recipe = RecipeOf(data);
  for (const pb::DenseColumn& feature : recipe.dense())
    features[feature.name()] += "dense" + feature.SerializeAsString();
  for (pb::SparseColumn& feature : *recipe.mutable_sparse()) {
    feature.clear_optimizer();
    feature.clear_frozen();
    features[feature.name()] += "sparse" + feature.SerializeAsString();
  }
  return features;
}

void AddNote(std::string_view what, const Names& names, std::vector<std::string>& notes) {
  if (!names.empty()) notes.push_back(Cat(what, ": ", Escape(absl::StrJoin(names, ", "))));
}

// Turns the records of one of the parent's tables into those of another table.
class RecordMover {
 public:
  RecordMover(const Table& from, Table* to, bool resets_state)
      : from_(from.layout()),
        to_(to),
        keeps_state_(!resets_state && from.optimizer().SharesStateWith(to->optimizer())),
        weights_(from.width()) {}

  // Null if the heir has no such records.
  RecordSet* Target(bool sightings) const { return sightings ? to_->sightings() : &to_->rows(); }

  Status Move(const char* record, bool is_sighting) {
    Tally replaced;
    RecordSet* target = Target(is_sighting);
    if (target == nullptr) return OkStatus();
    const RowLayout& layout = target->layout();
    if (is_sighting || (keeps_state_ && from_ == layout))
      return target->Overlay({record, layout.record_bytes()}, replaced);
    from_.ReadWeights(record, from_.DecayFactor(record, to_->steps()), weights_.data());
    std::string own = to_->NewRecord(RowRecord::Key(record), RowRecord::Feature(record), weights_);
    if (keeps_state_) {
      std::copy_n(from_.State(record).begin(), to_->optimizer().StateFloats(from_.width()),
                  layout.State(own.data()).begin());
    }
    if (from_.tracks_use() && layout.tracks_use()) layout.Use(own.data()) = from_.Use(record);
    return target->Overlay(own, replaced);
  }

 private:
  RowLayout from_;
  Table* to_;
  bool keeps_state_;
  std::vector<float> weights_;
};

using Movers = std::map<uint32_t, std::vector<RecordMover>>;  // By feature id.

// A tablet is read whole first, so that each heir's index can be sized for its part.
Status MoveAll(StoredRows& stored, const RecordSet& from, bool are_sightings, Movers& movers) {
  std::string records;
  for (int tablet = 0; tablet < kTablets; ++tablet) {
    records.clear();
    std::map<RecordSet*, int64_t> counts;
    OARLOCK_TRY(stored.ForEach(from.name(), tablet, [&](const char* record) {
      for (const RecordMover& mover : movers[RowRecord::Feature(record)])
        ++counts[mover.Target(are_sightings)];
      records.append(record, from.record_bytes());
      return OkStatus();
    }));
    counts.erase(nullptr);
    for (const auto& [target, count] : counts) target->Fit(tablet, count);
    for (size_t offset = 0; offset < records.size(); offset += from.record_bytes()) {
      for (RecordMover& mover : movers[RowRecord::Feature(&records[offset])]) {
        OARLOCK_TRY(mover.Move(&records[offset], are_sightings));
      }
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<Inheritance> Inheritance::Plan(const OpRegistry* ops, const pb::Job* job,
                                        const pb::Model& model, const pb::Manifest* parent) {
  const pb::DataConfig& theirs = parent->job().data();
  const bool keeps_tables = !Resets(job->train(), pb::RESET_TABLES);
  if (keeps_tables && job->data().key_version() != theirs.key_version()) {
    return Mistake("the parent's rows have keys of version ", theirs.key_version(),
                   ". Leave data.key_version out, or set train.reset: [tables]");
  }
  // The rows of a table have a first-order weight for each class.
  if ((keeps_tables || !Resets(job->train(), pb::RESET_DENSE)) &&
      !std::ranges::equal(job->data().classes(), theirs.classes())) {
    return Mistake("the parent has other classes, or has them in another order. Give its ",
                   "data.classes, or set train.reset: [weights]");
  }
  Inheritance inheritance(ops, job, parent);
  OARLOCK_ASSIGN(inheritance.plan_, PlanModel(*ops, model, job->data()));
  OARLOCK_ASSIGN(inheritance.parent_plan_, PlanModel(*ops, parent->model(), parent->job().data()));
  OARLOCK_TRY(Resets(job->train(), pb::RESET_DENSE) ? OkStatus() : inheritance.PlanDense(model));
  OARLOCK_TRY(Resets(job->train(), pb::RESET_TABLES) ? OkStatus() : inheritance.PlanTables());
  return inheritance;
}

Status Inheritance::PlanDense(const pb::Model& model) {
  constexpr std::string_view kAdvice =
      ". To train another network on the parent's tables, set train.reset: [dense]";
  const auto type = [](const pb::Job& job) {
    return job.model().has_program() ? "a program of its own" : job.model().type();
  };
  if (type(*job_) != type(parent_->job()))
    return Mistake("the parent is ", type(parent_->job()), ", and this job is ", type(*job_),
                   kAdvice);
  auto own_axes = NameAxes(model.main(), job_->data());
  auto their_axes = NameAxes(parent_->model().main(), parent_->job().data());
  std::set<std::string> known;
  for (const auto& [name, axes] : their_axes) known.insert(axes.rows.begin(), axes.rows.end());
  const std::vector<DensePlacement>& theirs = parent_plan_.placement.dense;
  for (const DensePlacement& own : plan_.placement.dense) {
    const ParameterAxes& axes = own_axes[own.name];
    const int64_t rows = Product(own.shape) / WidthOf(own);
    DenseSource& source = dense_.emplace_back(DenseSource{{}, Sources(rows, kFresh)});
    const auto old =
        std::ranges::find(theirs, NameInParent(own.name, axes, their_axes), &DensePlacement::name);
    if (old != theirs.end()) {
      const ParameterAxes& old_axes = their_axes[old->name];
      const auto by_row =
          MatchAxis(old_axes.rows, Product(old->shape) / WidthOf(*old), axes.rows, rows, kFresh);
      const auto by_column =
          MatchAxis(old_axes.columns, WidthOf(*old), axes.columns, WidthOf(own), kFresh);
      if (!by_row || !by_column || old->momentum.has_value() != own.momentum.has_value()) {
        return Mistake("parameter ", Quote(own.name), " is ", ToString(old->shape),
                       " in the parent and ", ToString(own.shape),
                       " here, which no change of features explains", kAdvice);
      }
      source = {old - theirs.begin(), *by_row, *by_column};
    }
    for (size_t row = 0; row < axes.rows.size(); ++row) {
      if (source.rows[row] == kFresh && !known.contains(axes.rows[row])) source.rows[row] = kZero;
    }
  }
  return OkStatus();
}

Status Inheritance::PlanTables() {
  const std::vector<TablePlacement>& theirs = parent_plan_.placement.tables;
  std::map<uint32_t, std::vector<size_t>> holders;
  for (size_t t = 0; t < theirs.size(); ++t) {
    for (const uint32_t id : FeaturesOf(parent_plan_, t)) holders[id].push_back(t);
  }
  for (size_t t = 0; t < plan_.placement.tables.size(); ++t) {
    const TablePlacement& own = plan_.placement.tables[t];
    for (const uint32_t id : FeaturesOf(plan_, t)) {
      // A feature's rows follow it to another table, as when it gets an optimizer of its own.
      const TablePlacement* source = nullptr;
      for (const size_t holder : holders[id]) {
        if (theirs[holder].name == own.name || holders[id].size() == 1) source = &theirs[holder];
      }
      if (source == nullptr) continue;
      if (source->width != own.width) {
        return Mistake("the rows of table ", Quote(own.name), " are ", own.width,
                       " wide, and were ", source->width,
                       " in the parent. For new rows, give their feature another name, ",
                       "or set train.reset: [tables]");
      }
      heirs_[source->name][id].insert(t);
      inherited_features_.insert(id);
    }
  }
  return OkStatus();
}

bool Inheritance::KeepsDenseState() const {
  const pb::OptimizerConfig& own = job_->optimizer().dense();
  const pb::OptimizerConfig& theirs = parent_->job().optimizer().dense();
  return !Resets(job_->train(), pb::RESET_OPTIMIZER) && own.type() == theirs.type() &&
         own.summed() == theirs.summed();
}

Status Inheritance::FillDense(Storage& storage, const std::string& parent_checkpoint_dir,
                              DenseState& dense) const {
  if (dense_.empty()) return OkStatus();
  OARLOCK_ASSIGN(const DenseState old,
                 DenseState::Load(*ops_, parent_plan_, storage, parent_checkpoint_dir, *parent_));
  OARLOCK_ASSIGN(const Optimizer optimizer, Optimizer::Create(job_->optimizer().dense()));
  // A row's state is some slots, each as wide as the row, and then some single numbers.
  const int64_t scalars = optimizer.StateFloats(0);
  const int64_t slots = optimizer.StateFloats(1) - scalars;
  const bool keeps_state = KeepsDenseState();
  for (size_t i = 0; i < dense_.size(); ++i) {
    const auto& [matrix, rows, columns] = dense_[i];
    const DenseState::Matrix& to = dense.matrices[i];
    const auto copy_row = [&sources = columns](const float* theirs, float* own) {
      for (size_t column = 0; column < sources.size(); ++column) {
        if (sources[column] >= 0) own[column] = theirs[sources[column]];
      }
    };
    for (int64_t row = 0; row < to.rows; ++row) {
      float* weights = &dense.weights[to.weights_offset + row * to.width];
      if (rows[row] == kZero) std::fill_n(weights, to.width, 0.0F);
      if (rows[row] < 0 || !matrix) continue;
      const DenseState::Matrix& from = old.matrices[*matrix];
      copy_row(&old.weights[from.weights_offset + rows[row] * from.width], weights);
      if (!keeps_state || to.state_width == 0) continue;
      const float* their_state = &old.state[from.state_offset + rows[row] * from.state_width];
      float* state = &dense.state[to.state_offset + row * to.state_width];
      for (int64_t slot = 0; slot < slots; ++slot)
        copy_row(their_state + slot * from.width, state + slot * to.width);
      std::copy_n(their_state + slots * from.width, scalars, state + slots * to.width);
    }
  }
  return OkStatus();
}

Status Inheritance::FillTables(Storage& storage, const std::string& parent_checkpoint_dir,
                               const TabletSet& tablets, Tables& tables) const {
  OARLOCK_ASSIGN(const Tables theirs, MakeTables(parent_->job(), parent_plan_.placement));
  if (heirs_.empty()) return OkStatus();
  OARLOCK_ASSIGN(StoredRows stored,
                 StoredRows::Open(storage, parent_checkpoint_dir, *parent_, tablets));
  for (const auto& from : theirs) {
    if (!heirs_.contains(from->name())) continue;
    Movers movers;
    for (const auto& [id, heirs] : heirs_.at(from->name())) {
      for (const size_t t : heirs)
        movers[id].emplace_back(*from, tables[t].get(), Resets(job_->train(), pb::RESET_OPTIMIZER));
    }
    OARLOCK_TRY(MoveAll(stored, from->rows(), /*are_sightings=*/false, movers));
    if (from->sightings() == nullptr) continue;
    OARLOCK_TRY(MoveAll(stored, *from->sightings(), /*are_sightings=*/true, movers));
  }
  return OkStatus();
}

std::vector<std::string> Inheritance::Notes() const {
  std::map<std::string, std::string> theirs = FeaturesByName(parent_->job().data());
  Names kept;
  Names changed;
  Names added;
  for (const auto& [name, settings] : FeaturesByName(job_->data())) {
    const auto old = theirs.extract(name);
    Names& if_known = old && old.mapped() == settings ? kept : changed;
    (old ? if_known : added).push_back(name);
  }
  Names dropped;
  for (const auto& [name, settings] : theirs) dropped.push_back(name);
  Names fresh;
  std::set<size_t> taken;
  for (size_t i = 0; i < dense_.size(); ++i) {
    const std::optional<size_t>& matrix = dense_[i].matrix;
    if (matrix) taken.insert(*matrix);
    if (!matrix) fresh.push_back(plan_.placement.dense[i].name);
  }
  Names unused;
  for (size_t i = 0; i < parent_plan_.placement.dense.size() && !dense_.empty(); ++i) {
    if (!taken.contains(i)) unused.push_back(parent_plan_.placement.dense[i].name);
  }
  std::vector<std::string> notes;
  AddNote("features kept", kept, notes);
  AddNote("features kept, with other settings", changed, notes);
  AddNote("features added", added, notes);
  AddNote("features dropped", dropped, notes);
  AddNote("parameters added", fresh, notes);
  AddNote("parameters dropped", unused, notes);
  Names reset;
  for (const int part : job_->train().reset())
    reset.push_back(Spelling(static_cast<pb::Reset>(part)));
  std::ranges::sort(reset);
  AddNote("reset", reset, notes);
  const auto& optimizers = parent_->job().optimizer();
  if (optimizers.dense().type() != job_->optimizer().dense().type() ||
      optimizers.sparse().type() != job_->optimizer().sparse().type()) {
    notes.emplace_back("an optimizer of another type starts with a state of its own");
  }
  return notes;
}

}  // namespace oarlock
