#include "job/reference.h"

#include <cmath>
#include <memory>

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include "data/formats/format_table.h"
#include "kernels/optimizer.h"
#include "settings/defaults.h"
#include "settings/text.h"

namespace oarlock {
namespace {

using Descriptor = google::protobuf::Descriptor;
using Json = nlohmann::ordered_json;

constexpr const char* kIntroduction = R"(# Job file reference

<!-- Generated from proto/job.proto by `oarlock schema --markdown`. -->

This page lists every key of the job file. [Writing and resuming a job](../guides/job-files.md) explains the
file's syntax, and `oarlock schema` prints the same keys as a JSON Schema for your editor.

The column "Later runs" says how a key behaves when a job goes on from a stored one:

- **Fixed:** a resume may not change the key. A resume that omits the key takes the stored value.
- **May change:** a resume may give another value. A resume that omits the key takes the default.
- **Inherited:** a resume or a warm start that omits the key takes the stored value. An optimizer of
  another `type` inherits nothing, and neither does a feature with another `transform` or `weighted`.

A key that is given as `null` takes its default, and not the stored value.
)";

constexpr const char* kCluster = R"(
## cluster

This section says where and how the processes run with `--on k8s` or `--on ssh`. It is no part of the
stored job, so a resume may change it. [Clusters](../guides/clusters.md) has its keys.
)";

// As YAML. Empty if the key declares none.
std::string DeclaredDefault(const Descriptor& descriptor, const KeyField& key) {
  if (!key.has_default_value() && Declared(key).default_items().empty()) return "";
  const std::unique_ptr<Section> section(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(&descriptor)->New());
  WriteOutDefault(*section, key);
  return ToYaml(*section, key);
}

std::string BoundText(double bound) {
  return bound == std::floor(bound) && std::abs(bound) < 1e9 ? WithCommas(std::llround(bound))
                                                             : Cat(bound);
}

std::string ValuesText(const KeyField& key) {
  const pb::Key& declared = Declared(key);
  std::string text = "text";
  if (key.enum_type() != nullptr) {
    text = Cat("`", absl::StrJoin(Spellings(key), "`, `"), "`");
  } else if (HoldsSections(key)) {
    text = "map";
  } else if (declared.has_least()) {
    text = Cat(
        BoundText(declared.least()), " to ",
        declared.has_below() ? "below " + BoundText(declared.below()) : BoundText(declared.most()));
  } else if (key.cpp_type() == KeyField::CPPTYPE_BOOL) {
    text = "true, false";
  } else if (key.cpp_type() != KeyField::CPPTYPE_STRING) {
    text = "number";
  } else if (declared.text() == pb::Key::PATH || declared.text() == pb::Key::PATTERN) {
    text = "path";
  }
  if (!key.is_repeated()) return text;
  return declared.has_most_items() ? Cat("list of up to ", declared.most_items(), ": ", text)
                                   : "list: " + text;
}

std::string Meaning(const KeyField& key) {
  const pb::Key& declared = Declared(key);
  return Cat(absl::StrReplaceAll(declared.doc(), {{"$FORMATS", FormatNames("`")}}),
             declared.has_needs() ? Cat(" It needs `", declared.needs(), "`.") : "",
             declared.has_alias() ? Cat(" `", declared.alias(), "` is the same key.") : "");
}

std::string Row(const Descriptor& section, const KeyField& key, bool is_free) {
  const pb::Key& declared = Declared(key);
  std::string usual = absl::StrReplaceAll(DeclaredDefault(section, key), {{"\"", ""}});
  usual = usual.empty() ? "none" : Cat("`", usual, "`");
  const bool is_fixed = !is_free && declared.resume() == pb::Key::FIXED;
  return Cat("| `", key.name(), "` | ", ValuesText(key), " | ",
             declared.has_ruled() ? declared.ruled() : usual, " | ",
             is_fixed ? "fixed" : "may change", declared.inherited() ? ", inherited" : "", " | ",
             Meaning(key), " |\n");
}

std::string Table(const Descriptor& section, bool is_free) {
  std::string text = "\n| Key | Values | Default | Later runs | Meaning |\n";
  text += "| --- | --- | --- | --- | --- |\n";
  for (const KeyField& key : KeysOf(section)) text += Row(section, key, is_free);
  return text;
}

std::string OptimizerTypes() {
  std::string text = "\n| Type | Its own settings, with their defaults |\n| --- | --- |\n";
  for (const auto& [type, defaults] : OptimizerDefaults()) {
    const auto setting = [](std::string* out, const auto& entry) {
      *out += Cat("`", entry.first, "` ", entry.second);
    };
    text += Cat("| `", type, "` | ", absl::StrJoin(defaults, ", ", setting), " |\n");
  }
  return text;
}

Json SchemaOf(const Descriptor& section);

Json SchemaOfValue(const KeyField& key) {
  const pb::Key& declared = Declared(key);
  if (HoldsSections(key)) {
    Json map = SchemaOf(*key.message_type());
    if (FindKey(*key.message_type(), "name") != nullptr)
      map["type"] = {"object", "string", "number"};
    return map;
  }
  if (key.enum_type() != nullptr) return {{"enum", Spellings(key)}};
  if (key.cpp_type() == KeyField::CPPTYPE_BOOL) return {{"type", "boolean"}};
  // YAML reads an unquoted name such as 7 or true as something other than text.
  if (key.cpp_type() == KeyField::CPPTYPE_STRING)
    return {{"type", Json::array({"string", "number", "boolean"})}};
  const bool is_real =
      key.cpp_type() == KeyField::CPPTYPE_FLOAT || key.cpp_type() == KeyField::CPPTYPE_DOUBLE;
  Json number = {{"type", is_real ? "number" : "integer"}};
  if (declared.has_least()) number["minimum"] = declared.least();
  if (declared.has_most()) number["maximum"] = declared.most();
  if (declared.has_below()) number["exclusiveMaximum"] = declared.below();
  if (!declared.has_off()) return number;
  return {{"anyOf", Json::array({number, Json{{"const", Json::parse(declared.off())}}})}};
}

Json SchemaOf(const Descriptor& section) {
  Json properties = Json::object();
  for (const KeyField& key : KeysOf(section)) {
    const pb::Key& declared = Declared(key);
    const Json value = SchemaOfValue(key);
    Json forms = Json::array({value, Json{{"type", "null"}}});
    if (key.is_repeated()) forms.push_back({{"type", "array"}, {"items", value}});
    if (declared.has_most_items()) forms.back()["maxItems"] = declared.most_items();
    Json schema = {{"description", Meaning(key)}, {"anyOf", std::move(forms)}};
    if (const std::string usual = DeclaredDefault(section, key); !usual.empty())
      schema["default"] = Json::parse(usual);
    properties[std::string(key.name())] = schema;
    if (declared.has_alias()) properties[declared.alias()] = schema;
  }
  return {{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
}

}  // namespace

std::string JobFileReference() {
  std::string text = kIntroduction;
  for (const KeyField& section : KeysOf(*pb::Job::descriptor())) {
    text += Cat("\n## ", section.name(), "\n\n", Declared(section).doc(), "\n");
    text += Table(*section.message_type(), Declared(section).resume() == pb::Key::FREE);
    for (const KeyField& key : KeysOf(*section.message_type())) {
      if (!HoldsSections(key) || !key.is_repeated()) continue;
      text += Cat("\n### An item of ", section.name(), ".", key.name(), "\n",
                  Table(*key.message_type(), /*is_free=*/false));
    }
    if (section.message_type() != pb::Optimizers::descriptor()) continue;
    text += Cat("\n### An optimizer\n",
                Table(*pb::OptimizerConfig::descriptor(), /*is_free=*/false), OptimizerTypes());
  }
  return text + kCluster;
}

std::string JobFileSchema() {
  Json schema = {{"$schema", "https://json-schema.org/draft/2020-12/schema"},
                 {"title", "Oarlock job file"}};
  schema.update(SchemaOf(*pb::Job::descriptor()));
  schema["properties"]["cluster"] = {
      {"description", "Where and how the processes run with `--on k8s` or `--on ssh`."},
      {"type", Json::array({"object", "null"})}};
  return schema.dump(2) + "\n";
}

}  // namespace oarlock
