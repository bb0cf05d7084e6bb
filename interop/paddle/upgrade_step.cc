#include "interop/paddle/upgrade_step.h"

#include <algorithm>

namespace oarlock::upgrade {
namespace {

template <typename Field, typename Predicate>
void EraseIf(Field& field, Predicate unwanted) {
  field.erase(std::remove_if(field.begin(), field.end(), unwanted), field.end());
}

bool FitsInt(int64_t number) { return std::in_range<int32_t>(number); }

}  // namespace

Attribute Converted(const Attribute& value, const Attribute& like) {
  const pb::AttrType wanted = TypeOf(like);
  if (const auto* number = std::get_if<int32_t>(&value)) {
    if (wanted == pb::BOOLEAN) return *number != 0;
    if (wanted == pb::FLOAT) return static_cast<float>(*number);
    if (wanted == pb::LONG) return int64_t{*number};
    if (wanted == pb::INTS) return Ints{*number};
  }
  if (const auto* number = std::get_if<int64_t>(&value)) {
    if (wanted == pb::INT && FitsInt(*number)) return static_cast<int32_t>(*number);
  }
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
    if (wanted == pb::INTS && std::ranges::all_of(*list, FitsInt)) {
      return Ints(list->begin(), list->end());
    }
  }
  return value;
}

StatusOr<Operand> Step::In(std::string_view slot) const {
  const Names names = Arguments(op_, slot);
  if (names.size() != 1) return Mistake("slot ", slot, " takes one variable, not ", names.size());
  OARLOCK_ASSIGN(Tensor like, shared_.analysis.Like(names[0]));
  return Operand{names[0], std::move(like)};
}

StatusOr<Operand> Step::Take(std::string_view slot) {
  OARLOCK_ASSIGN(Operand operand, In(slot));
  SetInput(op_, slot, {});
  return operand;
}

bool Step::Has(std::string_view attr) const {
  return std::ranges::count(op_.attrs(), attr, &pb::OpDesc::Attr::name) > 0;
}

void Step::Become(std::string_view type, const Attrs& attrs) {
  op_.set_type(std::string(type));
  op_.clear_attrs();
  for (const auto& [name, value] : attrs) SetAttr(op_, name, value);
}

StatusOr<std::string> Step::Compute(std::string_view type, const Slots& inputs,
                                    const Attrs& attrs) {
  std::string out = Temporary(type);
  OARLOCK_TRY(shared_.analysis.Append(MakeOp(type, inputs, {{"Out", {out}}}, attrs)));
  return out;
}

Status Step::Then(std::string_view type, Slots inputs, const Attrs& attrs) {
  const Names out = Arguments(op_, "Out");
  inputs["X"] = {Temporary(op_.type())};
  SetOutput(op_, "Out", inputs["X"]);
  OARLOCK_TRY(Finish());
  op_ = MakeOp(type, inputs, {{"Out", out}}, attrs);
  return OkStatus();
}

Status Step::Finish() {
  OARLOCK_ASSIGN(const OpDef* def, shared_.analysis.registry.Find(op_.type()));
  const auto is_empty = [](const pb::OpDesc::Var& slot) { return slot.arguments().empty(); };
  EraseIf(*op_.mutable_inputs(), is_empty);
  EraseIf(*op_.mutable_outputs(), is_empty);
  FitOutputs(*def);
  FitAttrs(*def);
  return shared_.analysis.Append(op_);
}

std::string Step::Temporary(std::string_view suffix) const {
  Names names = Arguments(op_, "Out");
  if (names.empty()) names = OutputNames(op_);
  return shared_.analysis.FreshName(Cat(names.empty() ? op_.type() : names[0], ".", suffix));
}

void Step::FitOutputs(const OpDef& def) {
  const auto any_in = [](const auto& names, const std::set<std::string>& set) {
    return std::ranges::any_of(names, [&](const std::string& name) { return set.contains(name); });
  };
  EraseIf(*op_.mutable_outputs(), [&](const pb::OpDesc::Var& slot) {
    return std::ranges::count(def.outputs, slot.parameter(), &SlotDef::name) == 0 &&
           !any_in(slot.arguments(), shared_.read);
  });
  for (const SlotDef& slot : def.outputs) {
    const Names names = Arguments(op_, slot.name);
    // batch_norm writes its statistics back, and a served program may change no weight.
    if (slot.intermediate &&
        (names.empty() ? !slot.optional : any_in(names, shared_.persistable))) {
      SetOutput(op_, slot.name, {Temporary(slot.name)});
    }
  }
}

void Step::FitAttrs(const OpDef& def) {
  EraseIf(*op_.mutable_attrs(), [&](const pb::OpDesc::Attr& attr) {
    return attr.name() != kRoleAttr &&
           std::ranges::count(def.attrs, attr.name(), &AttrDef::name) == 0;
  });
  for (const AttrDef& attr : def.attrs) {
    const std::optional<Attribute> stored = FindAttr(op_, attr.name);
    if (stored && stored->index() != attr.default_value.index()) {
      SetAttr(op_, attr.name, Converted(*stored, attr.default_value));
    }
  }
}

}  // namespace oarlock::upgrade
