#include "data/features/vector_file.h"

#include <algorithm>

#include "data/features/row_parser.h"
#include "data/formats/sample.h"

namespace oarlock {
namespace {

// A tool that sorts columns by name puts v10 before v2.
void OrderByNumber(std::vector<std::string>& names) {
  const auto stem = [](const std::string& name) {
    return name.substr(0, name.find_last_not_of("0123456789") + 1);
  };
  const auto is_alike = [&](const std::string& name) { return stem(name) == stem(names[0]); };
  if (!std::ranges::all_of(names, is_alike)) return;
  std::ranges::sort(names, {},
                    [](const std::string& name) { return std::pair(name.size(), name); });
}

StatusOr<pb::DataConfig> RecipeOfFile(Storage& storage, const pb::DataConfig& data,
                                      const pb::SparseColumn& feature, int width) {
  constexpr int64_t kSampledRows = 100;
  const std::string& path = feature.init_from();
  OARLOCK_ASSIGN(const Sample sample, SampleFile(storage, path, "", kSampledRows));
  std::vector<std::string> names;
  for (const std::string& name : sample.names) {
    if (!Trim(name).empty()) names.push_back(FoldCase(Trim(name)));
  }
  if (names.empty() || sample.rows.empty()) return Mistake(path, " holds no rows");
  pb::DataConfig recipe;
  recipe.set_format(sample.format->traits().name);
  recipe.set_encoding(data.encoding());
  recipe.set_key_version(data.key_version());
  if (data.has_date_order()) recipe.set_date_order(data.date_order());
  if (data.has_decimal()) recipe.set_decimal(data.decimal());
  if (sample.is_headerless) recipe.mutable_columns()->Assign(names.begin(), names.end());

  auto id = std::ranges::find(names, "id");
  if (id == names.end()) id = names.begin();
  pb::SparseColumn& keys = *recipe.add_sparse();
  keys.set_name(feature.name());
  keys.set_column(*id);
  keys.set_raw(feature.raw());
  keys.set_as_text(feature.as_text());
  keys.set_keep_ids(feature.keep_ids());
  names.erase(id);
  if (width == 0) return recipe;
  if (names.size() != 1 && std::ssize(names) != width) {
    return Mistake(path, " has ", Count(std::ssize(names), "column"),
                   " beside the ids, and the feature's vectors have ", Count(width, "number"));
  }
  OrderByNumber(names);
  for (const std::string& name : names) {
    pb::DenseColumn& numbers = *recipe.add_dense();
    numbers.set_name(name);
    numbers.set_transform(pb::TRANSFORM_NONE);
    if (std::ssize(names) < width) numbers.set_size(width);
  }
  return recipe;
}

Status Read(Storage& storage, const pb::DataConfig& data, const pb::SparseColumn& feature,
            int width, IdSet* ids,
            absl::FunctionRef<Status(uint64_t, std::span<const float>)> take) {
  const std::string& path = feature.init_from();
  OARLOCK_ASSIGN(const pb::DataConfig recipe, RecipeOfFile(storage, data, feature, width));
  OARLOCK_ASSIGN(const Layout layout, FindLayout(storage, path, recipe, Labels::kIgnored));
  OARLOCK_ASSIGN(const auto source, OpenRecords(storage, path, layout));
  RowParser parser(recipe, layout);
  if (ids != nullptr) parser.encoder().GatherIds(ids);
  Batch batch;
  batch.missing_rows.resize(recipe.dense_size() + 1);
  for (;;) {
    OARLOCK_ASSIGN(const std::optional<Record> record, source->Next());
    if (!record) return OkStatus();
    batch.Clear(1);
    parser.Append(*record, 0, batch);
    const auto at_line = [&](std::string_view why) {
      return Mistake(path, ":", record->line, ": ", why);
    };
    if (batch.rows() == 0) return at_line(batch.bad_rows[0].reason);
    if (batch.sparse[0].keys.size() != 1) return at_line("the row has several ids");
    if (std::count(batch.missing_rows.begin(), batch.missing_rows.end() - 1, 1) > 0)
      return at_line("a number is missing");
    OARLOCK_TRY(take(batch.sparse[0].keys[0], batch.dense));
  }
}

}  // namespace

Status ReadVectors(Storage& storage, const pb::DataConfig& data, const pb::SparseColumn& feature,
                   int width, IdSet* ids,
                   absl::FunctionRef<Status(uint64_t, std::span<const float>)> take) {
  return Annotate(Read(storage, data, feature, width, ids, take),
                  Cat("data.sparse, ", Quote(feature.name()), ": init_from"));
}

}  // namespace oarlock
