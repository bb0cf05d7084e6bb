// The module oarlock._core: the registry, values, runs and files. oarlock/_core.pyi declares it.
#include <google/protobuf/descriptor.pb.h>

#include "base/version.h"
#include "framework/tensor_file.h"
#include "job/job_yaml.h"
#include "models/model_folder.h"
#include "proto/features.h"
#include "python/attributes.h"
#include "python/machine.h"
#include "python/variables.h"
#include "settings/given.h"

namespace oarlock::python {
namespace {

py::bytes ProgramDescriptor() {
  google::protobuf::FileDescriptorProto file;
  pb::ProgramDesc::descriptor()->file()->CopyTo(&file);
  return Serialize(file);
}

py::tuple SlotFields(const SlotDef& slot) {
  return py::make_tuple(slot.name, slot.repeated, slot.optional, slot.intermediate);
}

py::tuple AttrFields(const AttrDef& def) {
  pb::OpDesc op;
  const Attr& attr = SetAttr(op, def.name, def.default_value);
  return py::make_tuple(def.name, TypeNumber(attr), LoadAttr(attr, std::nullopt));
}

py::tuple SchemaFields(py::handle type) {
  const OpDef& def = *Unwrap(Registry().Find(AsString(type)));
  return py::make_tuple(def.doc, ListOf(def.inputs, SlotFields), ListOf(def.outputs, SlotFields),
                        ListOf(def.attrs, AttrFields), Texts(def.gradient.of),
                        def.type.ends_with("_grad"));
}

void BindRegistry(py::module_& module) {
  module.def("op_types", [] {
    return ListOf(Registry().ops(), [](const auto& entry) { return Text(entry.first); });
  });
  module.def("schema_fields", &SchemaFields);
  module.def("nearest", [](py::handle name, py::handle candidates) {
    return Text(Nearest(AsString(name), AsNames(candidates)));
  });
}

// With `row_ids`, selected rows.
Value MakeValue(py::handle dtype, py::handle shape, py::handle data, py::handle lod,
                py::handle row_ids, int64_t height) {
  HostTensor tensor{.type = static_cast<DataType>(AsDataType(dtype)),
                    .shape = AsIntegers<Shape>(shape)};
  for (const py::handle level : Items(lod)) tensor.lod.push_back(AsIntegers(level));
  if (!row_ids.is_none()) {
    tensor.kind = VarKind::kSelectedRows;
    tensor.row_ids = AsIntegers(row_ids);
    tensor.height = height;
  }
  const Buffer buffer(data);
  const std::string_view chars = buffer.bytes();
  const auto bytes = std::as_bytes(std::span(chars));
  tensor.bytes.assign(bytes.begin(), bytes.end());
  Check(tensor.Check());
  return Value(std::move(tensor));
}

py::object CopyOfBytes(const Value& self) {
  const std::vector<std::byte>& bytes = self.tensor->bytes;
  return Own(PyByteArray_FromStringAndSize(reinterpret_cast<const char*>(bytes.data()),
                                           std::ssize(bytes)));
}

void BindValue(py::module_& module) {
  using Self = const Value&;
  py::class_<Value> type(module, "Value");
  RefusePickling(type)
      .def(py::init(&MakeValue))
      .def("kind", [](Self self) { return static_cast<int>(self.tensor->kind); })
      .def("dtype", [](Self self) { return static_cast<int>(self.tensor->type); })
      .def("shape", [](Self self) { return Integers(self.tensor->shape); })
      .def("data", &CopyOfBytes)
      .def("lod",
           [](Self self) { return ListOf(self.tensor->lod, Integers<std::vector<int64_t>>); })
      .def("row_ids", [](Self self) { return Integers(self.tensor->row_ids); })
      .def("height", [](Self self) { return self.tensor->height; })
      .def("places", [](Self self) { return Texts(self.tensor->places); })
      .def("items", [](Self self) {
        return ListOf(self.tensor->items,
                      [](const HostTensor& item) { return py::cast(Value(item)); });
      });
}

py::list RunOn(Machine& machine, const Program& program, const py::dict& given,
               py::handle fetches) {
  const Values values = AsValues(given);
  const Names names = AsNames(fetches);
  return ListOf(machine.Run(program, values, names), [](const auto& result) {
    return py::make_tuple(Text(result.first), Value(result.second));
  });
}

void BindMachine(py::module_& module) {
  py::class_<Machine> type(module, "Machine");
  RefusePickling(type)
      .def(py::init([](py::handle device, uint64_t seed, py::handle library_folder) {
        return std::make_unique<Machine>(AsString(device), seed, AsPath(library_folder));
      }))
      .def("run", &RunOn);
}

py::list ReadParameters(const Program& program, py::handle path) {
  const std::string file = AsPath(path);
  const pb::ProgramDesc copy = program.Copy();
  Parameters parameters = Unwrap([&] {
    const WithoutGil released;
    LocalStorage storage;
    return LoadParameters(storage, copy, file);
  }());
  py::list values;
  for (auto& [name, tensor] : parameters) {
    values.append(py::make_tuple(Text(name), Value(std::move(tensor))));
  }
  return values;
}

void WriteParameters(const Program& program, const py::dict& values, py::handle path) {
  const std::string file = AsPath(path);
  Parameters parameters;
  for (const auto& [name, value] : AsValues(values)) parameters.emplace(name, *value.tensor);
  const std::string bytes = Unwrap(SerializeParameters(program.desc(), parameters));
  Check([&] {
    const WithoutGil released;
    return LocalStorage().Replace(file, bytes);
  }());
}

void WriteModel(const Program& main, const Program& startup, py::handle folder,
                const std::string& declared_inputs) {
  const std::string dir = AsPath(folder);
  pb::Model model;
  *model.mutable_main() = main.desc();
  *model.mutable_startup() = startup.desc();
  LocalStorage storage;
  Check(SaveModel(storage, model, dir, declared_inputs));
}

py::tuple ReadModel(py::handle folder) {
  LocalStorage storage;
  const pb::Model model = Unwrap(LoadModel(storage, AsPath(folder)));
  return py::make_tuple(Program(model.main()), Program(model.startup()));
}

WrittenJob ReadJob(py::handle path) {
  const std::string file = AsPath(path);
  const StatusOr<std::string> text = LocalStorage().ReadAll(file);
  if (!text.ok()) Refuse(Message(text.status()));
  return Unwrap(ParseJobYaml(*text, file, {}));
}

// Those that the file gives a value, such as "data.dense".
py::list JobKeys(py::handle path) {
  WrittenJob written = ReadJob(path);
  Names names;
  VisitKeys(written.job, [&](Section& section, const KeyField& key, const std::string& name) {
    if (HowGiven(section, key) == Given::kAsValue) names.push_back(name);
    return OkStatus();
  }).IgnoreError();
  return Texts(names);
}

// The entries of data.dense that become sparse features.
py::list JobBuckets(py::handle path) {
  const WrittenJob written = ReadJob(path);
  Names names;
  for (const pb::DenseColumn& column : written.job.data().dense()) {
    if (IsBucketized(column)) names.push_back(column.has_name() ? column.name() : column.column());
  }
  return Texts(names);
}

// The keys for which `is_wanted` holds, such as "data.sparse.init_from".
void FindKeys(const google::protobuf::Descriptor& section, const std::string& prefix,
              bool (*is_wanted)(const pb::Key&), Names& found) {
  for (const KeyField& key : KeysOf(section)) {
    if (is_wanted(Declared(key))) found.push_back(Cat(prefix, key.name()));
    if (HoldsSections(key))
      FindKeys(*key.message_type(), Cat(prefix, key.name(), "."), is_wanted, found);
  }
}

py::list PathKeys() {
  Names found;
  FindKeys(
      *pb::Job::descriptor(), "",
      [](const pb::Key& key) {
        return key.text() == pb::Key::PATH || key.text() == pb::Key::PATTERN;
      },
      found);
  return Texts(found);
}

// Those of the model section that describe a built-in model.
py::list BuiltInModelKeys() {
  Names found;
  FindKeys(
      *pb::ModelConfig::descriptor(), "", [](const pb::Key& key) { return key.has_ruled(); },
      found);
  return Texts(found);
}

void BindModule(py::module_& module) {
  module.attr("version") = kVersion;
  module.def("program_descriptor", &ProgramDescriptor);
  BindPrograms(module);
  BindRegistry(module);
  BindValue(module);
  BindMachine(module);
  BindPredictor(module);
  module.def("load_parameters", &ReadParameters);
  module.def("save_parameters", &WriteParameters);
  module.def("job_keys", &JobKeys);
  module.def("path_keys", &PathKeys);
  module.def("built_in_model_keys", &BuiltInModelKeys);
  module.def("job_buckets", &JobBuckets);
  module.def("save_model", &WriteModel);
  module.def("load_model", &ReadModel, py::arg("folder"),
             "The main and startup programs of a saved model.");
}

}  // namespace
}  // namespace oarlock::python

PYBIND11_MODULE(_core, module) { oarlock::python::BindModule(module); }
