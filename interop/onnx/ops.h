// What stands for each op in an ONNX graph.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "interop/onnx/sparse.h"

namespace oarlock {

// The latest value of a program's variable.
struct OnnxValue {
  std::string name;
  int column = -1;  // The sparse column whose sequences it has, if any.
};

struct OnnxCall {
  OnnxGraph& graph;
  OnnxSparse& sparse;
  const pb::BlockDesc& block;
  const std::map<std::string, OnnxValue>& values;  // Of all the op's inputs but tables.
  const pb::OpDesc& op;

  std::string In(std::string_view slot = "X") const { return Ins(slot).at(0); }
  Names Ins(std::string_view slot) const;
  std::vector<int> Columns(std::string_view slot) const;
  // Of the slot's first variable, as it is declared.
  Tensor Like(std::string_view slot) const;
  int64_t Rank(std::string_view slot) const { return std::ssize(Like(slot).shape); }
};

// Returns the values of the op's first output slot.
using OnnxRule = std::function<Names(const OnnxCall&)>;

// By op type. The ops must have passed CheckProgram.
const std::map<std::string, OnnxRule>& OnnxRules();

}  // namespace oarlock
