// Python's rows of raw features, as the texts that a file would have for them.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>

#include <absl/strings/str_join.h>

#include "inference/predictor.h"
#include "proto/features.h"
#include "python/convert.h"

namespace oarlock::python {

inline bool IsMapping(py::handle value) {
  return PyDict_Check(value.ptr()) || py::hasattr(value, "keys");
}

// Calls `visit` with each key and value of a mapping. It may change the mapping.
template <typename Visit>
void ForEachItem(py::handle mapping, const Visit& visit) {
  if (!IsMapping(mapping)) WrongType("a dict", mapping);
  const py::dict dict = py::reinterpret_borrow<py::object>(mapping);
  for (const auto& [key, value] : dict) {
    visit(py::reinterpret_borrow<py::object>(key), py::reinterpret_borrow<py::object>(value));
  }
}

class RowReader {
 public:
  // `recipe` must outlive the reader.
  explicit RowReader(const pb::DataConfig& recipe)
      : decimal_mark_(recipe.decimal() == "," ? ',' : '.'), respells_(recipe.key_version() > 1) {
    for (const InputColumn& column : InputColumns(recipe)) {
      Form& form = forms_[Add(*column.name)];
      form.is_time |= column.is_time;
      if (*column.split() != '\0') form.split = column.split();
      form.is_weighted |= column.sparse != nullptr && column.sparse->weighted();
      form.has_fixed_size |= column.dense != nullptr && SizeOf(*column.dense) > 1;
    }
  }

  std::span<const std::string_view> columns() const { return columns_; }

  // Takes an iterable of mappings, or a mapping of columns. Gives the cells, row after row.
  std::vector<std::string> Read(py::handle rows) const {
    if (columns_.empty()) return {};
    return IsMapping(rows) ? ReadColumns(rows) : ReadRows(Items(rows));
  }

 private:
  // What a column's cells may be, beside one value.
  struct Form {
    std::string_view split;  // Empty if they are no lists.
    bool is_weighted = false;
    bool has_fixed_size = false;
    bool is_time = false;
  };

  size_t Add(const std::string& name) {
    const auto [entry, is_new] = by_folded_name_.emplace(FoldCase(name), columns_.size());
    if (is_new) {
      columns_.emplace_back(name);
      forms_.emplace_back();
      by_name_[Text(name)] = entry->second;
    }
    return entry->second;
  }

  std::optional<size_t> Find(py::handle key) const {
    if (!py::isinstance<py::str>(key)) return {};
    if (PyObject* known = PyDict_GetItem(by_name_.ptr(), key.ptr())) return PyLong_AsSize_t(known);
    const auto found = by_folded_name_.find(FoldCase(AsString(key)));
    if (found == by_folded_name_.end()) return {};
    return found->second;
  }

  // One value for each column. `owner` gives the mapping's name, for errors.
  template <typename Owner>
  std::vector<py::object> Pick(py::handle mapping, const Owner& owner) const {
    std::vector<py::object> values(columns_.size());
    ForEachItem(mapping, [&](py::handle key, const py::object& value) {
      const std::optional<size_t> i = Find(key);
      if (!i) return;
      if (values[*i]) Refuse(owner(), " has the column ", Quote(columns_[*i]), " twice");
      values[*i] = value;
    });
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]) Refuse(owner(), " has no column ", Quote(columns_[i]));
    }
    return values;
  }

  std::vector<std::string> ReadRows(const py::tuple& rows) const {
    std::vector<std::string> cells;
    cells.reserve(rows.size() * columns_.size());
    for (size_t row = 0; row < rows.size(); ++row) {
      const std::vector<py::object> values = Pick(rows[row], [&] { return Cat("row ", row); });
      for (size_t i = 0; i < values.size(); ++i) cells.push_back(Cell(values[i], row, i));
    }
    return cells;
  }

  std::vector<std::string> ReadColumns(py::handle mapping) const {
    const std::vector<py::object> columns = Pick(mapping, [] { return "the dict"; });
    std::vector<std::string> cells;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!IsList(columns[i])) {
        WrongType(Cat("a list for column ", Quote(columns_[i]), " (one row is given as [row])"),
                  columns[i]);
      }
      const py::tuple values = Items(columns[i]);
      if (i == 0) cells.resize(values.size() * columns.size());
      if (const size_t rows = cells.size() / columns.size(); values.size() != rows) {
        Refuse("column ", Quote(columns_[i]), " has ", values.size(), " values, but column ",
               Quote(columns_[0]), " has ", rows);
      }
      for (size_t row = 0; row < values.size(); ++row) {
        cells[row * columns.size() + i] = Cell(values[row], row, i);
      }
    }
    return cells;
  }

  static bool IsList(py::handle value) {
    return PySequence_Check(value.ptr()) != 0 && !py::isinstance<py::str>(value) &&
           !py::isinstance<py::bytes>(value) && !py::isinstance<py::bytearray>(value);
  }

  std::string Cell(py::handle value, size_t row, size_t column) const {
    const Form& form = forms_[column];
    const auto text = [&](py::handle item) {
      std::optional<std::string> result = TextOf(item);
      if (result && form.is_time && py::isinstance<py::float_>(item))
        std::ranges::replace(*result, ',', '.');
      if (result) return *std::move(result);
      WrongType(Cat(respells_ ? "a str, bytes, number, bool, time or None"
                              : "a str, bytes, int, float or None",
                    " in row ", row, ", column ", Quote(columns_[column])),
                item);
    };
    std::vector<std::string> values;
    const auto add_entry = [&](py::handle key, py::handle number) {
      values.push_back(Cat(text(key), ":", number.is_none() ? "NA" : text(number)));
    };
    if ((form.is_weighted || (respells_ && !form.split.empty() && !form.has_fixed_size)) &&
        IsMapping(value)) {
      ForEachItem(value, add_entry);
    } else if (!form.split.empty() && IsList(value)) {
      for (const py::handle item : Items(value)) {
        // Arrow gives a map as a list of pairs.
        if (py::isinstance<py::tuple>(item) && py::len(item) == 2 && !form.has_fixed_size) {
          add_entry(item[py::int_(0)], item[py::int_(1)]);
          continue;
        }
        // A missing number must keep its place.
        if (values.emplace_back(text(item)).empty() && form.has_fixed_size) values.back() = "NA";
      }
    } else {
      return text(value);
    }
    return absl::StrJoin(values, AbslView(form.split));
  }

  std::optional<std::string> TextOf(py::handle value) const {
    if (py::isinstance<py::str>(value)) return AsString(value);
    if (py::isinstance<py::bytes>(value) || py::isinstance<py::bytearray>(value)) {
      return std::string(Buffer(value).bytes());
    }
    if (value.is_none()) return "";
    if (py::isinstance<py::bool_>(value) || py::isinstance(value, numpy_bool_)) {
      // Under key version 1, each spelling of a bool is a value of its own.
      if (!respells_) return {};
      return value.cast<bool>() ? "true" : "false";
    }
    if (py::isinstance<py::int_>(value)) return IntegerText(value);
    if (py::isinstance<py::float_>(value)) return FloatText(value);
    if (py::isinstance(value, numpy_integer_)) return IntegerText(value);
    if (py::isinstance(value, numpy_floating_)) return FloatText(value);
    return respells_ ? OtherText(value) : std::nullopt;
  }

  // Of the types that files hold too, and whose own text is one that the readers know.
  std::optional<std::string> OtherText(py::handle value) const {
    const std::string type = Py_TYPE(value.ptr())->tp_name;
    if (type.ends_with("NAType") || type.ends_with("NaTType")) return "";  // Those of pandas.
    if (py::isinstance(value, decimal_)) {
      std::string text = AsString(value.attr("__format__")("f"));
      std::ranges::replace(text, '.', decimal_mark_);
      return text;
    }
    if (!py::isinstance(value, printable_)) return {};
    return AsString(py::str(value));
  }

  static std::string IntegerText(py::handle value) {
    const py::object number = Own(PyNumber_Index(value.ptr()));
    int overflow = 0;
    const int64_t small = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
    return overflow == 0 ? Cat(small) : AsString(py::str(number));
  }

  // Tools that read a column with gaps as floats turn its gaps into NaN, and 260 into 260.0.
  std::string FloatText(py::handle value) const {
    constexpr double kFirstWithExponent = 1e16;  // As Python writes floats.
    const auto number = value.cast<double>();
    if (std::isnan(number)) return "";
    if (std::abs(number) < kFirstWithExponent && number == std::trunc(number)) {
      return Cat(static_cast<int64_t>(number));
    }
    std::string text = AsString(py::str(value));
    std::ranges::replace(text, '.', decimal_mark_);
    return text;
  }

  std::vector<std::string_view> columns_;
  std::vector<Form> forms_;  // By column.
  char decimal_mark_;
  bool respells_;
  py::dict by_name_;
  std::map<std::string, size_t> by_folded_name_;
  py::object numpy_integer_ = Import("numpy", "integer");
  py::object numpy_floating_ = Import("numpy", "floating");
  py::object numpy_bool_ = Import("numpy", "bool_");
  py::object decimal_ = Import("decimal", "Decimal");
  py::object printable_ = py::make_tuple(Import("datetime", "date"), Import("datetime", "time"),
                                         Import("numpy", "datetime64"), Import("uuid", "UUID"));
};

}  // namespace oarlock::python
