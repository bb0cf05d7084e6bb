#include "cli/describe_recipe.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/text_format.h>

#include "base/text.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Field = google::protobuf::FieldDescriptor;
using Settings = google::protobuf::Message;

std::string SettingsText(const Settings& settings);

// `index` is -1 for a field that is no list.
std::string ValueText(const Settings& settings, const Field* field, int index) {
  const auto& fields = *settings.GetReflection();
  if (field->cpp_type() == Field::CPPTYPE_MESSAGE) {
    return Cat("{", SettingsText(fields.GetMessage(settings, field)), "}");
  }
  if (field->cpp_type() == Field::CPPTYPE_STRING) {
    const std::string text = index < 0 ? fields.GetString(settings, field)
                                       : fields.GetRepeatedString(settings, field, index);
    return field->name() == "split" ? Cat("'", text, "'") : text;
  }
  std::string text;
  google::protobuf::TextFormat::PrintFieldValueToString(settings, field, index, &text);
  return text;
}

std::string FieldText(const Settings& settings, const Field* field) {
  if (!field->is_repeated()) return ValueText(settings, field, -1);
  std::vector<std::string> values(settings.GetReflection()->FieldSize(settings, field));
  for (int i = 0; i < std::ssize(values); ++i) values[i] = ValueText(settings, field, i);
  return Cat("[", absl::StrJoin(values, ", "), "]");
}

// Those that are set, under the job file's keys.
std::string SettingsText(const Settings& settings) {
  std::vector<const Field*> fields;
  settings.GetReflection()->ListFields(settings, &fields);
  return absl::StrJoin(fields, ", ", [&](std::string* text, const Field* field) {
    *text += Cat(field->name(), ": ", FieldText(settings, field));
  });
}

}  // namespace

std::string DescribeRecipe(const pb::DataConfig& data) {
  std::string text;
  const auto line = [&](const char* name, const auto&... parts) {
    text += absl::StrFormat("%-12s%s\n", name, Escape(Cat(parts...)));
  };
  const auto feature = [&](auto column) {
    const std::string name = column.name();
    column.clear_name();
    if (column.ByteSizeLong() > 0) line("feature", name, " {", SettingsText(column), "}");
  };
  line(LabelCount(data) > 1 ? "labels" : "label", absl::StrJoin(LabelNames(data), ", "));
  if (data.has_weight()) line("weight", data.weight());
  if (data.has_negative_rate()) line("negatives", "kept at a rate of ", data.negative_rate());
  for (const pb::DenseColumn& column : data.dense()) feature(column);
  for (pb::SparseColumn column : data.sparse()) {
    // Loading writes these defaults out.
    if (!IsList(column)) column.clear_split();
    if (!column.raw()) column.clear_raw();
    feature(std::move(column));
  }
  return text;
}

}  // namespace oarlock
