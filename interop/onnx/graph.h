// Builds an ONNX graph node by node. Values are known by their names, which it makes up.
#pragma once

#include <string>
#include <vector>

#include "framework/program.h"
#include "onnx/onnx.pb.h"

namespace oarlock {

class OnnxGraph {
 public:
  using IntAttrs = std::vector<std::pair<std::string, int64_t>>;
  // A size is a number, or the name of one that only a run tells.
  using Sizes = std::vector<std::variant<int64_t, std::string>>;

  explicit OnnxGraph(onnx::GraphProto& graph) : graph_(graph) {}

  void Input(const std::string& name, DataType type, const Sizes& sizes);
  // Makes `value` the one output, and drops the nodes and constants that it does not need.
  void Finish(const std::string& value, const std::string& name, const Sizes& sizes);

  onnx::NodeProto& Node(std::string_view type, const Names& inputs, const IntAttrs& attrs = {},
                        size_t outputs = 1);
  // Adds a node, and returns its output.
  std::string Op(std::string_view type, const Names& inputs, const IntAttrs& attrs = {});
  // These add no node for a single piece.
  std::string Concat(const Names& pieces, int64_t axis);
  Names Split(const std::string& value, const std::string& sizes, size_t pieces, int64_t axis);
  // Puts `count` axes of size 1 at position `first`.
  std::string Unsqueeze(const std::string& value, int64_t first, int64_t count = 1);

  std::string Constant(DataType type, const Shape& shape, std::string bytes);
  std::string Float(float value);
  std::string Int(int64_t value);
  std::string Ints(const std::vector<int64_t>& values);

 private:
  onnx::GraphProto& graph_;
};

onnx::TensorProto::DataType OnnxType(DataType type);
onnx::AttributeProto& AddAttribute(onnx::NodeProto& node, const std::string& name,
                                   onnx::AttributeProto::AttributeType type);

template <typename Values>
std::string RawBytes(const Values& values) {
  const auto* first = reinterpret_cast<const char*>(std::data(values));
  return {first, first + std::size(values) * sizeof(*std::data(values))};
}

}  // namespace oarlock
