// What the rules of UpgradeOps work with.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include "interop/paddle/upgrade.h"

namespace oarlock::upgrade {

using Ints = std::vector<int32_t>;

// What the ops of one program share.
struct Shared {
  Analysis& analysis;
  // Of the program as it came.
  std::set<std::string> read;
  std::set<std::string> persistable;
  std::set<std::string> with_lod;
  // By a weight and its padding row: the weight in which that row is zero.
  std::map<std::pair<std::string, int64_t>, std::string> padded;
};

struct Operand {
  std::string name;
  Tensor like;

  int64_t rank() const { return std::ssize(like.shape); }
};

// `value` in the type of `like`, if an earlier or later release stored it in another.
Attribute Converted(const Attribute& value, const Attribute& like);

// One op on its way into the registry's form. A rule edits it, so an input that no rule knows stays
// in it, and is refused when the op is appended.
class Step {
 public:
  Step(Shared& shared, pb::OpDesc op) : shared_(shared), op_(std::move(op)) {}

  Shared& shared() const { return shared_; }
  pb::OpDesc& op() { return op_; }

  // The slot's only variable.
  StatusOr<Operand> In(std::string_view slot) const;
  // The same, and the op loses the slot.
  StatusOr<Operand> Take(std::string_view slot);
  bool Has(std::string_view attr) const;
  template <typename T>
  StatusOr<T> Attr(std::string_view name, const T& fallback) const {
    if (!Has(name)) return fallback;
    if (const std::optional<Attribute> stored = FindAttr(op_, name)) {
      const Attribute value = Converted(*stored, fallback);
      if (std::holds_alternative<T>(value)) return std::get<T>(value);
    }
    return Mistake("attribute ", name, " must be ", pb::AttrType_Name(TypeOf(fallback)));
  }

  // Keeps the slots, and replaces all attributes.
  void Become(std::string_view type, const Attrs& attrs = {});
  // Appends an op that comes before this one, and returns its Out.
  StatusOr<std::string> Compute(std::string_view type, const Slots& inputs,
                                const Attrs& attrs = {});
  // Appends this op with a new Out. The op is then one of `type`, from that, as X, to the old Out.
  Status Then(std::string_view type, Slots inputs = {}, const Attrs& attrs = {});
  // Fits the op to its schema, and appends it.
  Status Finish();

 private:
  std::string Temporary(std::string_view suffix) const;
  void FitOutputs(const OpDef& def);
  void FitAttrs(const OpDef& def);

  Shared& shared_;
  pb::OpDesc op_;
};

// Refuses the attributes that Finish would drop although they change the op's results.
Status CheckSettings(const OpRegistry& registry, const pb::OpDesc& op);

// Rules, by the type of op that they take. The caller finishes the step.
using Rules = std::map<std::string_view, Status (*)(Step&)>;
Rules ArithmeticRules();
Rules LayoutRules();
Rules WeightRules();
Rules WindowRules();

}  // namespace oarlock::upgrade
