#include "job/column_rules.h"

#include <algorithm>
#include <set>

#include "data/features/key_encoder.h"
#include "data/features/side_file.h"
#include "data/formats/columns.h"
#include "data/formats/format_table.h"
#include "data/guesses/lists.h"
#include "data/guesses/values.h"
#include "job/column_checks.h"
#include "job/column_sample.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// A label such as 1.0, or a category such as 2,5, only breaks a tie.
void DecideDecimal(const ColumnSample& sample, const pb::DataConfig* parent, pb::DataConfig& data) {
  if (data.has_decimal() || !sample.has_locale) return;
  // The mark is part of the keys of the first version, so such a job goes on as its parent did.
  if (data.key_version() == 1) {
    if (parent != nullptr && parent->has_decimal()) data.set_decimal(parent->decimal());
    return;
  }
  std::pair<int64_t, int64_t> lead;
  const auto lead_of = [&](const std::string& name) { return LeadOfDecimalComma(sample.Of(name)); };
  for (const InputColumn& column : InputColumns(data)) {
    if (*column.split() != '\0' || column.is_time) continue;
    if (column.is_number()) {
      lead.first += lead_of(*column.name);
    } else if (sample.has_other_delimiter && ReadNumbers(sample.Of(*column.name)).is_numeric()) {
      lead.second += lead_of(*column.name);
    }
  }
  for (int label = 0; label < data.label_size(); ++label)
    (IsRegression(data, label) ? lead.first : lead.second) += lead_of(data.label(label));
  lead.first += lead_of(data.weight());
  if (const int64_t comma = lead.first != 0 ? lead.first : lead.second; comma != 0) {
    data.set_decimal(comma > 0 ? "," : ".");
  } else if (parent != nullptr && parent->has_decimal()) {
    data.set_decimal(parent->decimal());
  }
}

Status DecideDateOrder(const ColumnSample& sample, const pb::DataConfig* parent,
                       pb::DataConfig& data) {
  if (data.has_date_order()) return OkStatus();
  std::vector<InputColumn> columns = InputColumns(data);
  if (data.has_eval_time()) columns.push_back({.name = &data.eval_time(), .is_time = true});
  std::set<DateOrder> shown;
  Status open;
  for (const InputColumn& column : columns) {
    if (column.is_number() || *column.split() != '\0') continue;
    const TimeReading times = ReadTimes(sample.Of(*column.name), DateOrder::kUnknown);
    if (!column.is_time && !times.is_of_dates()) continue;
    shown.insert(times.shown.begin(), times.shown.end());
    if (column.is_time && !times.ambiguous.empty())
      open = Mistake(InColumn(*column.name, Quote(times.ambiguous), kAmbiguousDate));
  }
  if (shown.size() == 1) {
    data.set_date_order(shown.contains(DateOrder::kDayFirst) ? pb::DATE_ORDER_KIND_DAY_FIRST
                                                             : pb::DATE_ORDER_KIND_MONTH_FIRST);
  } else if (shown.empty() && parent != nullptr && parent->has_date_order()) {
    data.set_date_order(parent->date_order());
  }
  return data.has_date_order() ? OkStatus() : open;
}

void DecideList(const std::vector<SampleCell>& cells, pb::SparseColumn& feature) {
  const auto is_hive_list = [](const SampleCell& cell) {
    return cell.size() == 1 && cell[0].find(kHiveSplit) != std::string::npos;
  };
  const auto has_several = [](const SampleCell& cell) { return cell.size() > 1; };
  // A stray control byte is damage.
  if (!IsList(feature) && 10 * std::ranges::count_if(cells, is_hive_list) > std::ssize(cells))
    feature.set_split(kHiveSplit);
  if (!IsList(feature) && (ArePrintedLists(cells) || std::ranges::any_of(cells, has_several)))
    feature.set_split(kListSplit);
  if (!feature.has_weighted() && AreWeightMaps(cells, feature.split())) feature.set_weighted(true);
}

// A feature that the parent has goes on as that read it, or it would miss its own rows.
void DecideFeatures(const ColumnSample& sample, const JobContext& context,
                    const pb::DataConfig* parent, pb::DataConfig& data) {
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    if (!feature.cross().empty() || IsBucketed(feature) || IsOfTime(feature)) continue;
    const std::vector<SampleCell>& cells = sample.Of(SourceOf(feature));
    if (!feature.as_text()) DecideList(cells, feature);
    if (parent != nullptr && FindSparse(*parent, feature.name()) >= 0) continue;
    if (!IsList(feature)) {
      if (!feature.has_as_text() && !feature.has_share() && !feature.weighted() &&
          NeedTheirSpelling(SourceOf(feature), cells, data.decimal() == ","))
        feature.set_as_text(true);
    } else if (!feature.has_padding() && !feature.weighted()) {
      const std::string padding = GuessPadding(cells, feature.split());
      if (padding.empty()) continue;
      feature.set_padding(padding);
      context.Note(Cat("the lists of ", Quote(feature.name()), " are padded with ", Quote(padding),
                       ", which is left out"));
    }
  }
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    const int owner = feature.has_share() ? FindSparse(data, feature.share()) : -1;
    if (owner >= 0 && !feature.has_as_text() && data.sparse(owner).as_text())
      feature.set_as_text(true);
  }
}

}  // namespace

Status CompleteFromColumns(Storage& storage, const JobContext& context, const StoredJob* parent,
                           pb::DataConfig& data) {
  const pb::DataConfig* inherited = parent != nullptr ? &parent->job.data() : nullptr;
  OARLOCK_ASSIGN(const DataFormat* format, FormatNamed(data.format()));
  ColumnSample sample;
  // Such a format says itself what its columns hold.
  if (format->traits().label.empty() || !data.join().empty()) {
    OARLOCK_ASSIGN(sample, SampleColumns(storage, context, data));
  }
  DecideDecimal(sample, inherited, data);
  OARLOCK_TRY(DecideDateOrder(sample, inherited, data));
  for (pb::Join& join : *data.mutable_join()) {
    OARLOCK_ASSIGN(const BuiltSideTable built, BuildSideTable(storage, data, join));
    for (const std::string& text : built.warnings) context.Note("warning: " + text);
    join.set_digest(built.table->digest());
    OARLOCK_TRY(CheckKeysAreFound(sample, context, data, join, *built.table));
    sample.AddSideTable(join, *built.table);
  }
  if (data.key_version() > 1) DecideFeatures(sample, context, inherited, data);
  return CheckColumns(sample, context, inherited, data);
}

}  // namespace oarlock
