// Binds the predictor. oarlock.Predictor inherits `run`, so that a call makes no Python frame.
#include "python/arrays.h"
#include "python/rows.h"

namespace oarlock::python {
namespace {

template <typename Call>
auto Released(const Call& call) {
  return Unwrap([&] {
    const WithoutGil released;
    return call();
  }());
}

class BoundPredictor {
 public:
  explicit BoundPredictor(std::unique_ptr<Predictor> predictor) : predictor_(std::move(predictor)) {
    for (size_t i = 0; i < get().inputs().size(); ++i) positions_[Text(get().inputs()[i].name)] = i;
  }

  const Predictor& get() const { return *predictor_; }
  // Empty for a model that no job trained.
  const pb::Export& origin() const {
    return get().origin() ? *get().origin() : pb::Export::default_instance();
  }

  py::list Run(py::handle given) const {
    NamedTensors inputs;
    ForEachItem(given, [&](py::handle name, py::handle value) {
      const TensorInfo& input = Input(name);
      inputs.emplace(input.name, arrays_.ToTensor(name, value, input.type));
    });
    py::list results;
    for (HostTensor& output : Released([&] { return get().Run(inputs); })) {
      results.append(arrays_.FromTensor(std::move(output)));
    }
    return results;
  }

  py::object Predict(py::handle rows) const {
    const std::vector<float> scores =
        OnRows(rows, [&](const RawRows& raw) { return get().Predict(raw); });
    const int64_t labels = std::ssize(get().labels());
    const Shape shape =
        labels == 1 ? Shape{std::ssize(scores)} : Shape{std::ssize(scores) / labels, labels};
    return arrays_.NewArray(DataType::kFloat32, shape, std::as_bytes(std::span(scores)));
  }

  py::dict Encode(py::handle rows) const {
    py::dict inputs;
    for (auto& [name, tensor] :
         OnRows(rows, [&](const RawRows& raw) { return get().Encode(raw); })) {
      inputs[Text(name)] = arrays_.FromTensor(std::move(tensor));
    }
    return inputs;
  }

 private:
  const TensorInfo& Input(py::handle name) const {
    if (PyObject* position = PyDict_GetItem(positions_.ptr(), name.ptr())) {
      return get().inputs()[PyLong_AsSize_t(position)];
    }
    const std::string wanted = AsString(name);
    const std::string nearest = Nearest(wanted, AsNames(positions_));
    Refuse("the model has no input ", Quote(wanted),
           nearest.empty() ? "" : Cat("; the nearest is ", Quote(nearest)));
  }

  template <typename Call, typename Result = std::invoke_result_t<Call, RawRows>::value_type>
  Result OnRows(py::handle rows, const Call& call) const {
    const std::vector<std::string> texts = rows_.Read(rows);
    const std::vector<std::string_view> cells(texts.begin(), texts.end());
    return Released([&] { return call({rows_.columns(), cells}); });
  }

  std::unique_ptr<Predictor> predictor_;
  py::dict positions_;  // Of the inputs, by name.
  Arrays arrays_;
  RowReader rows_{origin().recipe()};
};

}  // namespace
}  // namespace oarlock::python

template <>
class pybind11::detail::type_caster<oarlock::python::BoundPredictor>
    : public oarlock::python::BuiltCaster<oarlock::python::BoundPredictor> {};

namespace oarlock::python {
namespace {

// A file's path, its bytes, or None. The bytes last as long as `buffer`.
void SetSource(py::handle given, std::string& file, std::optional<std::string_view>& bytes,
               std::optional<Buffer>& buffer) {
  if (PyObject_CheckBuffer(given.ptr()) != 0) {
    bytes = buffer.emplace(given).bytes();
  } else if (!given.is_none()) {
    file = AsPath(given);
  }
}

// Only what was loaded goes back to `scope`, which other threads may have changed meanwhile.
std::unique_ptr<Predictor> OpenInScope(const ModelSource& source, PredictorOptions options,
                                       const py::dict& scope) {
  Weights before;
  for (const auto& [name, value] : AsValues(scope)) before.emplace(name, value.tensor);
  Weights after = before;
  options.scope = &after;
  std::unique_ptr<Predictor> predictor = Released([&] { return Predictor::Open(source, options); });
  for (const auto& [name, tensor] : after) {
    if (before[name] != tensor) scope[Text(name)] = Value(tensor);
  }
  return predictor;
}

std::unique_ptr<BoundPredictor> Open(py::handle path, py::handle program, py::handle parameters,
                                     py::handle scope, py::handle device, py::handle skipped,
                                     py::handle dump_folder, py::handle library_folder) {
  ModelSource source;
  std::optional<Buffer> program_buffer;
  std::optional<Buffer> parameter_buffer;
  if (!path.is_none()) source.path = AsPath(path);
  SetSource(program, source.program_file, source.program_bytes, program_buffer);
  SetSource(parameters, source.parameters_file, source.parameter_bytes, parameter_buffer);

  PredictorOptions options{.device = AsString(device), .library_folder = AsPath(library_folder)};
  for (std::string& name : AsNames(skipped)) options.passes.skipped.insert(std::move(name));
  if (!dump_folder.is_none()) options.passes.dump_folder = AsPath(dump_folder);
  return std::make_unique<BoundPredictor>(
      scope.is_none() ? Released([&] { return Predictor::Open(source, options); })
                      : OpenInScope(source, options, scope.cast<py::dict>()));
}

py::tuple InfoFields(const TensorInfo& info) {
  return py::make_tuple(Text(info.name), Enum("DataType", static_cast<int>(info.type)),
                        py::tuple(Integers(info.shape)), info.lod_level);
}

py::tuple ReportFields(const PassReport& report) {
  return py::make_tuple(report.name, report.changed, report.ops);
}

py::list ColumnFields(const BoundPredictor& self) {
  py::list columns;
  for (const InputColumn& column : InputColumns(self.origin().recipe())) {
    columns.append(py::make_tuple(Text(*column.name), column.is_number() ? "dense" : "sparse",
                                  Text(column.split()), column.is_raw()));
  }
  return columns;
}

py::list Labels(const BoundPredictor& self) {
  return self.get().origin() ? Texts(self.get().labels()) : py::list();
}

py::object Id(const BoundPredictor& self) {
  return self.origin().id().empty() ? py::none() : Text(self.origin().id());
}

py::object Step(const BoundPredictor& self) {
  if (self.get().origin() == nullptr) return py::none();
  return py::int_(self.origin().step());
}

}  // namespace

void BindPredictor(py::module_& module) {
  using Self = const BoundPredictor&;
  py::class_<BoundPredictor> type(module, "Predictor");
  RefusePickling(type)
      .def(py::init(&Open))
      .def("run", &BoundPredictor::Run, py::arg("inputs"), "The outputs, for inputs by name.")
      .def("predict", &BoundPredictor::Predict, py::arg("rows"),
           "A number for each row and label. Rows are a list of dicts, or one dict of columns.")
      .def("encode", &BoundPredictor::Encode, py::arg("rows"),
           "The inputs of run() for rows of raw features.")
      .def_property_readonly("labels", &Labels)
      .def_property_readonly("id", &Id)
      .def_property_readonly("step", &Step)
      .def_property_readonly("program", [](Self self) { return Program(self.get().program()); })
      .def("_inputs", [](Self self) { return ListOf(self.get().inputs(), InfoFields); })
      .def("_outputs", [](Self self) { return ListOf(self.get().outputs(), InfoFields); })
      .def("_passes", [](Self self) { return ListOf(self.get().passes(), ReportFields); })
      .def("_columns", &ColumnFields);
  module.def("pass_fields", [] {
    return ListOf(ServingPasses(),
                  [](const Pass& pass) { return py::make_tuple(Text(pass.name), Text(pass.doc)); });
  });
}

}  // namespace oarlock::python
