// The part of program.h that converts single ops and their attributes.
#include <algorithm>

#include "framework/program.h"

namespace oarlock {
namespace {

using SlotList = google::protobuf::RepeatedPtrField<pb::OpDesc::Var>;

template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <typename... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

pb::AttrType TypeOf(const Attribute& value) {
  constexpr std::array kTypes = {pb::INT,     pb::FLOAT,   pb::STRING, pb::INTS, pb::FLOATS,
                                 pb::STRINGS, pb::BOOLEAN, pb::LONG,   pb::LONGS};
  static_assert(kTypes.size() == std::variant_size_v<Attribute>);
  return kTypes.at(value.index());
}

void Store(const Attribute& value, pb::OpDesc::Attr& attr) {
  attr.set_type(TypeOf(value));
  const auto add = [](const auto& list, auto* field) { field->Add(list.begin(), list.end()); };
  std::visit(Overloaded{
                 [&](int32_t v) { attr.set_i(v); },
                 [&](float v) { attr.set_f(v); },
                 [&](bool v) { attr.set_b(v); },
                 [&](int64_t v) { attr.set_l(v); },
                 [&](const std::string& v) { attr.set_s(v); },
                 [&](const std::vector<int32_t>& v) { add(v, attr.mutable_ints()); },
                 [&](const std::vector<float>& v) { add(v, attr.mutable_floats()); },
                 [&](const std::vector<std::string>& v) { add(v, attr.mutable_strings()); },
                 [&](const std::vector<int64_t>& v) { add(v, attr.mutable_longs()); },
             },
             value);
}

std::optional<Attribute> Load(const pb::OpDesc::Attr& attr) {
  const auto list = [](const auto& field) { return std::vector(field.begin(), field.end()); };
  switch (attr.type()) {
    case pb::INT:
      return attr.i();
    case pb::FLOAT:
      return attr.f();
    case pb::STRING:
      return attr.s();
    case pb::INTS:
      return list(attr.ints());
    case pb::FLOATS:
      return list(attr.floats());
    case pb::STRINGS:
      return list(attr.strings());
    case pb::BOOLEAN:
      return attr.b();
    case pb::LONG:
      return attr.l();
    case pb::LONGS:
      return list(attr.longs());
    default:
      return std::nullopt;
  }
}

void Store(const Slots& slots, SlotList& list) {
  for (const auto& [name, arguments] : slots) {
    pb::OpDesc::Var& slot = *list.Add();
    slot.set_parameter(name);
    slot.mutable_arguments()->Add(arguments.begin(), arguments.end());
  }
}

Names AllArguments(const SlotList& slots) {
  Names names;
  for (const auto& slot : slots) {
    std::ranges::copy_if(slot.arguments(), std::back_inserter(names),
                         [](const std::string& name) { return name != kEmptyName; });
  }
  return names;
}

StatusOr<std::vector<std::vector<Tensor*>>> BindSlots(const std::vector<SlotDef>& defs,
                                                      const SlotList& slots, bool is_output,
                                                      const Resolver& resolve) {
  std::vector<std::vector<Tensor*>> bound(defs.size());
  for (const auto& slot : slots) {
    if (slot.arguments().empty()) continue;
    const auto def = std::ranges::find(defs, slot.parameter(), &SlotDef::name);
    if (def == defs.end()) return Mistake("it has no slot ", Quote(slot.parameter()));
    for (const std::string& name : slot.arguments()) {
      Tensor* tensor = nullptr;
      if (!(is_output && def->optional && name == kEmptyName)) {
        OARLOCK_ASSIGN(tensor, resolve(name, is_output));
      }
      bound[def - defs.begin()].push_back(tensor);
    }
  }
  for (size_t i = 0; i < defs.size(); ++i) {
    if (bound[i].empty() && !defs[i].optional) return Mistake("slot ", defs[i].name, " is empty");
    if (bound[i].size() > 1 && !defs[i].repeated) {
      return Mistake("slot ", defs[i].name, " takes one variable, not ", bound[i].size());
    }
  }
  return bound;
}

Status Bind(const pb::OpDesc& op, const Resolver& resolve, OpContext& context) {
  const OpDef& def = *context.def;
  OARLOCK_ASSIGN(context.inputs, BindSlots(def.inputs, op.inputs(), false, resolve));
  OARLOCK_ASSIGN(context.outputs, BindSlots(def.outputs, op.outputs(), true, resolve));
  for (const AttrDef& attr : def.attrs) context.attrs.push_back(attr.default_value);
  // Paddle puts bookkeeping attributes on every op, so a stored op may have unknown ones.
  for (const auto& attr : op.attrs()) {
    const auto known = std::ranges::find(def.attrs, attr.name(), &AttrDef::name);
    if (known == def.attrs.end()) continue;
    std::optional<Attribute> value = Load(attr);
    if (!value || value->index() != known->default_value.index()) {
      return Mistake("attribute ", attr.name(), " must be ",
                     pb::AttrType_Name(TypeOf(known->default_value)), ", not ",
                     pb::AttrType_Name(attr.type()));
    }
    context.attrs[known - def.attrs.begin()] = *std::move(value);
  }
  return OkStatus();
}

}  // namespace

pb::OpDesc MakeOp(std::string_view type, const Slots& inputs, const Slots& outputs,
                  const Attrs& attrs) {
  pb::OpDesc op;
  op.set_type(std::string(type));
  Store(inputs, *op.mutable_inputs());
  Store(outputs, *op.mutable_outputs());
  for (const auto& [name, value] : attrs) {
    pb::OpDesc::Attr& attr = *op.add_attrs();
    attr.set_name(name);
    Store(value, attr);
  }
  return op;
}

Names Arguments(const pb::OpDesc& op, std::string_view slot) {
  for (const SlotList* slots : {&op.inputs(), &op.outputs()}) {
    for (const auto& entry : *slots) {
      if (entry.parameter() == slot) return {entry.arguments().begin(), entry.arguments().end()};
    }
  }
  return {};
}

Names InputNames(const pb::OpDesc& op) { return AllArguments(op.inputs()); }
Names OutputNames(const pb::OpDesc& op) { return AllArguments(op.outputs()); }

std::optional<Attribute> FindAttr(const pb::OpDesc& op, std::string_view name) {
  for (const auto& attr : op.attrs()) {
    if (attr.name() == name) return Load(attr);
  }
  return std::nullopt;
}

StatusOr<OpContext> BindOp(const OpRegistry& registry, const pb::OpDesc& op,
                           const Resolver& resolve) {
  OpContext context;
  OARLOCK_ASSIGN(context.def, registry.Find(op.type()));
  OARLOCK_TRY(Annotate(Bind(op, resolve, context), op.type()));
  return context;
}

}  // namespace oarlock
