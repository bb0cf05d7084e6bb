#include "interop/onnx/graph.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

namespace oarlock {
namespace {

void Declare(onnx::ValueInfoProto& info, const std::string& name, DataType type,
             const OnnxGraph::Sizes& sizes) {
  info.set_name(name);
  auto& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(OnnxType(type));
  for (const auto& size : sizes) {
    auto& dim = *tensor.mutable_shape()->add_dim();
    if (const auto* number = std::get_if<int64_t>(&size)) {
      dim.set_dim_value(*number);
    } else {
      dim.set_dim_param(std::get<std::string>(size));
    }
  }
}

// It moves pointers, as the items may be huge.
template <typename List, typename Predicate>
void KeepIf(List& list, const Predicate& keep) {
  int kept = 0;
  for (int i = 0; i < list.size(); ++i) {
    if (keep(list[i])) list.SwapElements(i, kept++);
  }
  list.DeleteSubrange(kept, list.size() - kept);
}

}  // namespace

onnx::TensorProto::DataType OnnxType(DataType type) {
  using T = onnx::TensorProto;
  constexpr std::array kTypes = {T::BOOL,    T::INT16, T::INT32, T::INT64,
                                 T::FLOAT16, T::FLOAT, T::DOUBLE};
  return kTypes.at(static_cast<size_t>(type));
}

onnx::AttributeProto& AddAttribute(onnx::NodeProto& node, const std::string& name,
                                   onnx::AttributeProto::AttributeType type) {
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

void OnnxGraph::Input(const std::string& name, DataType type, const Sizes& sizes) {
  Declare(*graph_.add_input(), name, type, sizes);
}

void OnnxGraph::Finish(const std::string& value, const std::string& name, const Sizes& sizes) {
  Node("Identity", {value}).set_output(0, name);
  Declare(*graph_.add_output(), name, DataType::kFloat32, sizes);
  std::set<std::string> needed = {name};
  const auto is_needed = [&](const onnx::NodeProto& node) {
    return std::ranges::any_of(node.output(), [&](auto& out) { return needed.contains(out); });
  };
  for (int i = graph_.node_size() - 1; i >= 0; --i) {
    const onnx::NodeProto& node = graph_.node(i);
    if (is_needed(node)) needed.insert(node.input().begin(), node.input().end());
  }
  KeepIf(*graph_.mutable_node(), is_needed);
  KeepIf(*graph_.mutable_initializer(),
         [&](const onnx::TensorProto& tensor) { return needed.contains(tensor.name()); });
}

onnx::NodeProto& OnnxGraph::Node(std::string_view type, const Names& inputs, const IntAttrs& attrs,
                                 size_t outputs) {
  onnx::NodeProto& node = *graph_.add_node();
  node.set_op_type(std::string(type));
  node.set_name(Cat(type, "_", graph_.node_size()));
  for (const std::string& input : inputs) node.add_input(input);
  for (size_t i = 0; i < outputs; ++i) node.add_output(Cat(node.name(), "_", i));
  for (const auto& [name, value] : attrs) {
    AddAttribute(node, name, onnx::AttributeProto::INT).set_i(value);
  }
  return node;
}

std::string OnnxGraph::Op(std::string_view type, const Names& inputs, const IntAttrs& attrs) {
  return Node(type, inputs, attrs).output(0);
}

std::string OnnxGraph::Concat(const Names& pieces, int64_t axis) {
  return pieces.size() == 1 ? pieces[0] : Op("Concat", pieces, {{"axis", axis}});
}

Names OnnxGraph::Split(const std::string& value, const std::string& sizes, size_t pieces,
                       int64_t axis) {
  if (pieces == 1) return {value};
  const auto& outputs = Node("Split", {value, sizes}, {{"axis", axis}}, pieces).output();
  return {outputs.begin(), outputs.end()};
}

std::string OnnxGraph::Unsqueeze(const std::string& value, int64_t first, int64_t count) {
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes.empty() ? value : Op("Unsqueeze", {value, Ints(axes)});
}

std::string OnnxGraph::Constant(DataType type, const Shape& shape, std::string bytes) {
  onnx::TensorProto& tensor = *graph_.add_initializer();
  tensor.set_name(Cat("constant_", graph_.initializer_size()));
  tensor.set_data_type(OnnxType(type));
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  tensor.set_raw_data(std::move(bytes));
  return tensor.name();
}

std::string OnnxGraph::Float(float value) {
  return Constant(DataType::kFloat32, {}, RawBytes(std::array{value}));
}

std::string OnnxGraph::Int(int64_t value) {
  return Constant(DataType::kInt64, {}, RawBytes(std::array{value}));
}

std::string OnnxGraph::Ints(const std::vector<int64_t>& values) {
  return Constant(DataType::kInt64, {std::ssize(values)}, RawBytes(values));
}

}  // namespace oarlock
