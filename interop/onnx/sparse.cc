#include "interop/onnx/sparse.h"

#include <algorithm>
#include <limits>

#include <google/protobuf/io/coded_stream.h>

#include "models/conventions.h"

namespace oarlock {
namespace {

// The table's rows, and then one of zeros.
std::string AddWeights(OnnxGraph& graph, const MappedTable& table) {
  const Shape shape = {std::ssize(table.keys()) + 1, table.width()};
  std::string bytes(Product(shape) * sizeof(float), '\0');
  OARLOCK_CHECK(table.Read(table.keys(), reinterpret_cast<float*>(bytes.data()), nullptr).ok());
  return graph.Constant(DataType::kFloat32, shape, std::move(bytes));
}

// The row of each of `keys`; for an unseen one, that of zeros.
std::string FindRows(OnnxGraph& graph, const std::string& keys, std::span<const uint64_t> known) {
  onnx::NodeProto& node = graph.Node("LabelEncoder", {keys}, {{"default_int64", known.size()}});
  node.set_domain("ai.onnx.ml");
  auto& from = *AddAttribute(node, "keys_int64s", onnx::AttributeProto::INTS).mutable_ints();
  auto& to = *AddAttribute(node, "values_int64s", onnx::AttributeProto::INTS).mutable_ints();
  from.Add(known.begin(), known.end());
  // ONNX allows no empty list. Row 0 of an empty table is that of zeros.
  if (known.empty()) from.Add(0);
  to.Reserve(from.size());
  for (int row = 0; row < from.size(); ++row) to.Add(row);
  return node.output(0);
}

}  // namespace

int64_t OnnxBytes(const MappedTable& table) {
  using Stream = google::protobuf::io::CodedOutputStream;
  const size_t rows = table.keys().size() + 1;
  // A key and its row number are varints, each with a tag of one byte.
  const size_t mapping = 2 + Stream::VarintSize64(UINT64_MAX) + Stream::VarintSize64(rows);
  return static_cast<int64_t>(rows * (table.width() * sizeof(float) + mapping));
}

OnnxSparse::OnnxSparse(OnnxGraph& graph, const pb::DataConfig& recipe)
    : graph_(graph), recipe_(recipe), single_keys_{"sparse", {}} {
  for (int column = 0; column < recipe.sparse_size(); ++column) {
    if (!IsList(column)) single_keys_.columns.push_back(column);
  }
  if (!single_keys_.columns.empty()) {
    graph.Input(single_keys_.value, DataType::kInt64, {"rows", std::ssize(single_keys_.columns)});
  }
  for (int column = 0; column < recipe.sparse_size(); ++column) {
    if (!IsList(column)) continue;
    const OnnxGraph::Sizes padded = {"rows", Cat("longest_", column)};
    graph.Input(ListInput(column), DataType::kInt64, padded);
    graph.Input(LengthsInput(column), DataType::kInt64, {"rows"});
    if (recipe.sparse(column).weighted())
      graph.Input(ValuesInput(column), DataType::kFloat32, padded);
  }
}

void OnnxSparse::AddTable(const std::string& name, const MappedTable& table,
                          const std::set<int>& columns) {
  Table& added = tables_[name];
  added.weights = AddWeights(graph_, table);
  std::vector<int>& singles = added.single_rows.columns;
  std::vector<int> lists;
  for (const int column : columns) (IsList(column) ? lists : singles).push_back(column);
  // All keys pass through one node, as each such node holds its own copy of the mapping.
  Names keys;
  for (const int column : lists) keys.push_back(ListInput(column));
  if (!singles.empty()) keys.push_back(Select(single_keys_, singles));
  Names widths;
  for (const std::string& part : keys) widths.push_back(graph_.Op("Shape", {part}, {{"start", 1}}));
  const std::string all = FindRows(graph_, graph_.Concat(keys, 1), table.keys());
  const Names rows = graph_.Split(all, graph_.Concat(widths, 0), keys.size(), 1);
  for (size_t i = 0; i < lists.size(); ++i) added.list_rows[lists[i]] = rows[i];
  if (!singles.empty()) added.single_rows.value = rows.back();
}

std::string OnnxSparse::Keys(int column) {
  return Flatten(IsList(column) ? ListInput(column) : Select(single_keys_, {column}));
}

std::string OnnxSparse::Values(int column) {
  return graph_.Unsqueeze(Flatten(ValuesInput(column)), 1);
}

std::string OnnxSparse::Lookup(const std::string& table, int column) {
  const Table& found = tables_.at(table);
  const std::string rows =
      IsList(column) ? found.list_rows.at(column) : Select(found.single_rows, {column});
  return graph_.Op("Gather", {found.weights, Flatten(rows)});
}

std::string OnnxSparse::LookupAndPool(const std::string& table, const std::vector<int>& columns,
                                      std::string_view pool_type) {
  const Table& found = tables_.at(table);
  Names parts;
  Fields joined;
  std::vector<int> singles;
  for (const int column : columns) (IsList(column) ? joined.columns : singles).push_back(column);
  for (const int column : joined.columns) {
    parts.push_back(graph_.Unsqueeze(Pool(Lookup(table, column), 2, column, pool_type), 1));
  }
  if (!singles.empty()) {
    parts.push_back(graph_.Op("Gather", {found.weights, Select(found.single_rows, singles)}));
    joined.columns.insert(joined.columns.end(), singles.begin(), singles.end());
  }
  joined.value = graph_.Concat(parts, 1);
  return Select(joined, columns);
}

std::string OnnxSparse::Pool(const std::string& value, int64_t rank, int column,
                             std::string_view pool_type) {
  if (!IsList(column)) return value;
  const std::string shape = graph_.Concat(
      {graph_.Op("Shape", {ListInput(column)}), graph_.Op("Shape", {value}, {{"start", 1}})}, 0);
  const std::string padded = graph_.Op("Reshape", {value, shape}, {{"allowzero", 1}});
  const std::string mask = graph_.Unsqueeze(Mask(column, pool_type), 2, rank - 1);
  const auto pad_with = [&](float filler) {
    return graph_.Op("Where", {mask, padded, graph_.Float(filler)});
  };
  if (pool_type == "MAX") {
    onnx::NodeProto& max = graph_.Node(
        "ReduceMax", {pad_with(std::numeric_limits<float>::lowest())}, {{"keepdims", 0}});
    AddAttribute(max, "axes", onnx::AttributeProto::INTS).add_ints(1);
    const std::string any = graph_.Op("Greater", {LengthsInput(column), graph_.Int(0)});
    return graph_.Op("Where", {graph_.Unsqueeze(any, 1, rank - 1), max.output(0), graph_.Float(0)});
  }
  std::string sum = graph_.Op("ReduceSum", {pad_with(0), graph_.Ints({1})}, {{"keepdims", 0}});
  if (pool_type != "AVERAGE") return sum;
  const std::string divisor = graph_.Op("Max", {LengthsInput(column), graph_.Int(1)});
  const std::string lengths = graph_.Op("Cast", {divisor}, {{"to", onnx::TensorProto::FLOAT}});
  return graph_.Op("Div", {sum, graph_.Unsqueeze(lengths, 1, rank - 1)});
}

std::string OnnxSparse::Expand(const std::string& value, int column) {
  if (!IsList(column)) return value;
  const std::string shape = graph_.Op("Shape", {ListInput(column)});
  const std::string rows = graph_.Op(
      "Range", {graph_.Int(0), graph_.Op("Gather", {shape, graph_.Int(0)}), graph_.Int(1)});
  return graph_.Op("Gather",
                   {value, Flatten(graph_.Op("Expand", {graph_.Unsqueeze(rows, 1), shape}))});
}

std::string OnnxSparse::Softmax(const std::string& value, int column) {
  const std::string shape = graph_.Op("Shape", {value});
  if (!IsList(column)) return graph_.Op("Expand", {graph_.Float(1), shape});
  const std::string padded =
      graph_.Op("Reshape", {value, graph_.Op("Shape", {ListInput(column)})}, {{"allowzero", 1}});
  const std::string scores = graph_.Op(
      "Where", {Mask(column, "SUM"), padded, graph_.Float(std::numeric_limits<float>::lowest())});
  return graph_.Op("Reshape", {graph_.Op("Softmax", {scores}), shape}, {{"allowzero", 1}});
}

std::string OnnxSparse::ListInput(int column) const {
  return SparseFeed(recipe_.sparse(column).name());
}

std::string OnnxSparse::LengthsInput(int column) const {
  return Cat("lengths.", recipe_.sparse(column).name());
}

std::string OnnxSparse::ValuesInput(int column) const {
  return ValuesFeed(recipe_.sparse(column).name());
}

std::string OnnxSparse::Select(const Fields& from, const std::vector<int>& columns) {
  if (columns == from.columns) return from.value;
  std::vector<int64_t> positions;
  positions.reserve(columns.size());
  for (const int column : columns) {
    positions.push_back(std::ranges::find(from.columns, column) - from.columns.begin());
  }
  return graph_.Op("Gather", {from.value, graph_.Ints(positions)}, {{"axis", 1}});
}

std::string OnnxSparse::Flatten(const std::string& value) {
  return graph_.Op("Reshape", {value, graph_.Ints({-1})});
}

std::string OnnxSparse::Mask(int column, std::string_view pool_type) {
  const std::string one = graph_.Int(1);
  const std::string longest = graph_.Op("Gather", {graph_.Op("Shape", {ListInput(column)}), one});
  const std::string positions = graph_.Op("Range", {graph_.Int(0), longest, one});
  const std::string lengths = graph_.Unsqueeze(LengthsInput(column), 1);
  if (pool_type == "LAST") return graph_.Op("Equal", {positions, graph_.Op("Sub", {lengths, one})});
  const std::string end = pool_type == "FIRST" ? graph_.Op("Min", {lengths, one}) : lengths;
  return graph_.Op("Less", {positions, end});
}

}  // namespace oarlock
