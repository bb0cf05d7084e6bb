// What an op is: a schema, a shape rule, and one kernel for each kind of device.
//
// Slots and attributes are reached by their position in the schema, so running looks up no name.
// An op's header names those positions with enums.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/status.h"
#include "framework/device.h"
#include "framework/tensor.h"

namespace oarlock {

struct BlockIndex {
  int32_t value = -1;
  bool operator==(const BlockIndex&) const = default;
};

using Attribute = std::variant<int32_t, float, std::string, std::vector<int32_t>,
                               std::vector<float>, std::vector<std::string>, bool, int64_t,
                               std::vector<int64_t>, std::vector<bool>, BlockIndex>;

struct OpDef;
class StepScopes;

// The compiled child block of a control-flow op.
class SubBlock {
 public:
  virtual ~SubBlock() = default;
  // Runs it once, on fresh variables of its own.
  virtual Status Run() = 0;
  // An empty record for this block's passes. It lasts until the program's run ends.
  virtual StepScopes& NewScopes() = 0;
};

// An op bound to its tensors. An argument that is left out is null.
struct OpContext {
  using Slot = std::span<Tensor* const>;

  const OpDef* def = nullptr;
  std::vector<std::vector<Tensor*>> inputs;
  std::vector<std::vector<Tensor*>> outputs;
  std::vector<Attribute> attrs;
  // Only for kernels.
  Device* device = nullptr;
  Arena* scratch = nullptr;
  SubBlock* block = nullptr;
  // For a gradient op: its forward op, on stand-ins for the outputs.
  struct Forward;
  std::shared_ptr<Forward> forward;

  const Tensor& In(int slot) const { return *inputs[slot][0]; }
  Slot Ins(int slot) const { return inputs[slot]; }
  Tensor& Out(int slot = 0) const { return *outputs[slot][0]; }
  Slot Outs(int slot = 0) const { return outputs[slot]; }
  template <typename T>
  const T& Attr(int index) const {
    return std::get<T>(attrs[index]);
  }

  // A gradient op's inputs are the forward op's inputs, its outputs, and their gradients; its
  // outputs are the gradients of the forward op's inputs. These take the forward op's positions.
  const Tensor& ForwardOut(int slot = 0) const;
  Slot OutGrads(int slot = 0) const;
  const Tensor& OutGrad(int slot = 0) const { return *OutGrads(slot)[0]; }
  // Null if that gradient is not wanted.
  Tensor* InGrad(int slot, size_t index = 0) const {
    return index < outputs[slot].size() ? outputs[slot][index] : nullptr;
  }

  // Device memory that lasts until the run ends.
  template <typename T>
  StatusOr<T*> Scratch(size_t count) const {
    return scratch->Take<T>(count);
  }
  // For an op that `allocates`: gives `tensor` the memory that its shape asks for.
  Status Allocate(Tensor& tensor) const;
  // Counts memory that the kernel is about to take on the host against the run's limit.
  Status Reserve(size_t bytes) const { return scratch->Allocate(bytes).status(); }
  // These wait for the device.
  StatusOr<std::vector<int64_t>> Download(const int64_t* values, size_t count) const;
  StatusOr<const int64_t*> Upload(std::span<const int64_t> values) const;
};

// Checks the inputs and describes the outputs. It runs when the op is appended, with sizes that may
// be kUnknown, and again before each run of the kernel. It must not read tensor data.
using ShapeRule = Status (*)(const OpContext&);
// Fills the outputs, which have memory already; it is not called if none has an element. It may
// lower the row count of selected rows. It never changes an input's memory.
using Kernel = std::function<Status(const OpContext&)>;

struct SlotDef {
  std::string name;
  DataType type = DataType::kFloat32;
  bool repeated = false;
  bool optional = false;
  bool any_type = false;
  bool selected_rows = false;  // Accepts them as well as tensors.
  bool constant = false;       // An output through which no gradient flows.
  bool intermediate = false;   // An output that is there for the gradient, not for users.
  VarKind kind = VarKind::kLodTensor;
  bool any_kind = false;  // Even a variable with no value.
  // An input that, when left out, is the earlier value of this output slot's variable.
  std::string defaults_to;
};

struct AttrDef {
  std::string name;
  Attribute default_value;  // Also gives the type.
};

// Asks the registry for an op `<type>_grad`.
struct GradientDef {
  std::vector<std::string> of;  // The differentiable input slots.
  // The forward slots that the gradient's kernel needs. An input that is left out here must be
  // optional, or shaped like the first output.
  std::vector<std::string> reads;
  // By default each gradient is shaped like its input or, if that is not read, like the output.
  ShapeRule infer = nullptr;
};

// Declares that an op couples a batch's rows only through statistics of the batch, and keeps a
// running mean of each. A job can train such an op: it takes the statistics over a lane, and moves
// the running means itself. The numbers are positions among the op's slots and attributes.
struct StatisticsDef {
  struct Running {
    int input;   // The running mean so far.
    int output;  // That mean, moved towards the batch's statistic.
  };
  std::vector<Running> running;  // Empty for an op that takes no statistics.
  int momentum = 0;              // The share of the running mean that one batch leaves in place.
  // If any of these flags is set, the op uses the running means, and so couples no rows. Prediction
  // sets the first.
  std::vector<int> frozen_by;
};

struct OpDef {
  std::string type;
  std::string doc;
  std::vector<SlotDef> inputs;
  std::vector<SlotDef> outputs;
  std::vector<AttrDef> attrs;
  ShapeRule infer = nullptr;  // Null for feed and fetch, which only mark variables.
  GradientDef gradient;
  // The sizes of its outputs depend on data, or it passes memory on. Its kernels, and those of its
  // gradient, settle what the shape rule left unknown, and find the memory.
  bool allocates = false;
  // Whether a row of this op's output depends on other rows of its input. Null if it never does.
  bool (*couples_rows)(const OpContext&) = nullptr;
  // If this is given, the registry derives `couples_rows` from it.
  StatisticsDef statistics;

  // A control-flow op's first attribute is its child block. Its repeated slots list what that block
  // reads and writes of outer blocks.
  bool runs_block() const {
    return !attrs.empty() && std::holds_alternative<BlockIndex>(attrs[0].default_value);
  }

  // Set by the registry.
  const OpDef* forward = nullptr;
  std::map<std::string, Kernel, std::less<>> kernels;  // By kind of device.
};

// Fill it, then share it: reading is thread-safe.
class OpRegistry {
 public:
  OpRegistry() = default;
  OpRegistry(OpRegistry&&) = default;

  void Add(OpDef def);
  void AddKernel(std::string_view type, std::string_view device_kind, Kernel kernel);
  StatusOr<const OpDef*> Find(std::string_view type) const;
  const std::map<std::string, OpDef, std::less<>>& ops() const { return ops_; }

 private:
  std::map<std::string, OpDef, std::less<>> ops_;
};

inline std::string GradName(std::string_view name) { return Cat(name, "@GRAD"); }

// Checks element types against the schema, then applies the shape rule. Errors name the op.
Status InferShapes(const OpContext& op);

// Lets InferShapes check a gradient op against its forward op's rule. Call it once `op` is bound.
Status BindForward(OpContext& op);

// Gives `tensor`, whose sizes are all known, memory from `arena`.
Status AllocateIn(Arena& arena, Tensor& tensor);

// The default shape rule of gradient ops.
Status ShapeGradientsLikeInputs(const OpContext& op);

}  // namespace oarlock
