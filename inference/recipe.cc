#include "inference/recipe.h"

#include <algorithm>

#include "data/features/row_encoder.h"
#include "data/formats/columns.h"
#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr const char* kSparseInput = "sparse";

int64_t SingleColumns(const pb::DataConfig& recipe) {
  return recipe.sparse_size() - std::ranges::count_if(recipe.sparse(), IsList);
}

template <typename T>
HostTensor TensorOf(DataType type, const Shape& shape, const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {.type = type, .shape = shape, .bytes = {bytes.begin(), bytes.end()}};
}

template <typename T>
std::span<const T> ValuesOf(const HostTensor& tensor) {
  return {reinterpret_cast<const T*>(tensor.bytes.data()), tensor.bytes.size() / sizeof(T)};
}

int64_t RowsOf(const HostTensor& input) {
  return input.lod.empty() ? input.shape[0] : std::ssize(input.lod.back()) - 1;
}

}  // namespace

std::vector<std::pair<std::string, Tensor>> RecipeInputs(const pb::DataConfig& recipe) {
  std::vector<std::pair<std::string, Tensor>> inputs;
  const auto add = [&](std::string_view name, DataType type, const Shape& shape,
                       size_t lod_levels) {
    auto& [input, like] = inputs.emplace_back();
    input = name;
    like.type = type;
    like.shape = shape;
    like.lod.resize(lod_levels);
  };
  if (!recipe.dense().empty())
    add(kDenseFeed, DataType::kFloat32, {kUnknown, DenseWidth(recipe)}, 0);
  if (SingleColumns(recipe) > 0)
    add(kSparseInput, DataType::kInt64, {kUnknown, SingleColumns(recipe)}, 0);
  for (const pb::SparseColumn& column : recipe.sparse()) {
    if (IsList(column)) add(SparseFeed(column.name()), DataType::kInt64, {kUnknown}, 1);
  }
  for (const pb::SparseColumn& column : recipe.sparse()) {
    if (column.weighted()) add(ValuesFeed(column.name()), DataType::kFloat32, {kUnknown, 1}, 1);
  }
  return inputs;
}

Status ToBatch(const pb::DataConfig& recipe, std::span<const HostTensor* const> inputs,
               Batch& batch) {
  const int64_t rows = inputs.empty() ? 0 : RowsOf(*inputs[0]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (RowsOf(*inputs[i]) == rows) continue;
    const auto names = RecipeInputs(recipe);
    return Mistake("input ", Quote(names[0].first), " has ", Count(rows, "row"), ", but ",
                   Quote(names[i].first), " has ", RowsOf(*inputs[i]));
  }
  batch.Clear(recipe.sparse_size());
  batch.origins.resize(rows);
  batch.labels.resize(rows * PredictedCount(recipe));
  auto next = inputs.begin();
  if (!recipe.dense().empty()) {
    const auto values = ValuesOf<float>(**next++);
    batch.dense.assign(values.begin(), values.end());
  }
  const int64_t singles = SingleColumns(recipe);
  const uint64_t* column = singles > 0 ? ValuesOf<uint64_t>(**next++).data() : nullptr;
  for (int feature = 0, single = 0; feature < recipe.sparse_size(); ++feature) {
    SparseValues& values = batch.sparse[feature];
    if (IsList(recipe.sparse(feature))) {
      const auto keys = ValuesOf<uint64_t>(**next);
      values.keys.assign(keys.begin(), keys.end());
      values.offsets = (*next++)->lod.back();
      continue;
    }
    for (int64_t row = 0; row < rows; ++row) values.keys.push_back(column[row * singles + single]);
    ++single;
  }
  for (int feature = 0; feature < recipe.sparse_size(); ++feature) {
    if (!recipe.sparse(feature).weighted()) continue;
    const std::string& name = recipe.sparse(feature).name();
    if ((*next)->lod.back() != batch.sparse[feature].offsets) {
      return Mistake("input ", Quote(ValuesFeed(name)), " must have the LoD of ",
                     Quote(SparseFeed(name)));
    }
    const auto numbers = ValuesOf<float>(**next++);
    batch.sparse[feature].values.assign(numbers.begin(), numbers.end());
  }
  return OkStatus();
}

NamedTensors ToInputs(const pb::DataConfig& recipe, const Batch& batch) {
  const auto rows = static_cast<int64_t>(batch.rows());
  const int64_t singles = SingleColumns(recipe);
  NamedTensors inputs;
  std::vector<uint64_t> keys(rows * singles);
  for (int feature = 0, single = 0; feature < recipe.sparse_size(); ++feature) {
    const SparseValues& values = batch.sparse[feature];
    if (IsList(recipe.sparse(feature))) {
      HostTensor& list = inputs[SparseFeed(recipe.sparse(feature).name())] =
          TensorOf(DataType::kInt64, {std::ssize(values.keys)}, values.keys);
      list.lod = {rows > 0 ? values.offsets : std::vector<int64_t>{0}};
      if (!recipe.sparse(feature).weighted()) continue;
      HostTensor& numbers = inputs[ValuesFeed(recipe.sparse(feature).name())] =
          TensorOf(DataType::kFloat32, {std::ssize(values.values), 1}, values.values);
      numbers.lod = list.lod;
      continue;
    }
    for (int64_t row = 0; row < rows; ++row) keys[row * singles + single] = values.keys[row];
    ++single;
  }
  if (singles > 0) inputs[kSparseInput] = TensorOf(DataType::kInt64, {rows, singles}, keys);
  if (!recipe.dense().empty()) {
    inputs[std::string(kDenseFeed)] =
        TensorOf(DataType::kFloat32, {rows, DenseWidth(recipe)}, batch.dense);
  }
  return inputs;
}

Status ParseRows(const pb::DataConfig& recipe, const SideTables& tables, const RawRows& rows,
                 Batch& batch) {
  batch.Clear(recipe.sparse_size());
  const size_t width = rows.columns.size();
  if (width == 0 && rows.cells.empty()) return OkStatus();
  if (width == 0 || rows.cells.size() % width != 0) {
    return Mistake(Count(std::ssize(rows.cells), "cell"), " do not fill rows of ",
                   Count(std::ssize(rows.columns), "column"));
  }
  const StatusOr<Layout> layout =
      PlaceColumns({rows.columns.begin(), rows.columns.end()}, recipe, {});
  if (!layout.ok()) return Mistake("the rows have ", Message(layout.status()));
  RowEncoder encoder(recipe, *layout, tables);
  for (size_t row = 0; row * width < rows.cells.size(); ++row) {
    encoder.Append(rows.cells.subspan(row * width, width), batch);
    if (!batch.bad_rows.empty()) return Mistake("row ", row, ": ", batch.bad_rows[0].reason);
  }
  return OkStatus();
}

}  // namespace oarlock
