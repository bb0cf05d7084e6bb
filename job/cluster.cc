#include "job/cluster.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include "data/formats/unicode.h"

namespace oarlock {
namespace {

using Json = nlohmann::json;

// The form of each key's value. An empty map stands for any map.
const Json& Forms() {
  static const Json forms = [] {
    Json all = Json::parse(R"({
      "image": "", "image_pull_policy": "", "image_pull_secrets": [""], "namespace": "",
      "service_account": "", "user": 0, "volumes": [{}], "env": {}, "env_from": [{}],
      "shared_memory": "", "leave_seconds": 0, "program": "", "ssh_options": [""]})");
    for (const char* role : {"master", "pserver", "trainer"})
      all[role] = Json::parse(R"({"resources": {}, "tolerations": [{}], "node_selector": {}})");
    return all;
  }();
  return forms;
}

class Converter {
 public:
  StatusOr<Json> Convert(const YAML::Node& node, const Json& form, const std::string& key) {
    if (++values_ > kMostValues) return Mistake("cluster has more than ", kMostValues, " values");
    if (key.size() > kLongestKey) return Mistake("cluster is nested too deeply");
    if (node.IsNull()) return Json();
    if (form.is_array() || (form.is_null() && node.IsSequence())) return List(node, form, key);
    if (form.is_object() || (form.is_null() && node.IsMap())) return Map(node, form, key);
    if (!node.IsScalar()) return Mistake(key, " must be a single value");
    const std::string& text = node.Scalar();
    if (!IsUtf8(text)) return Mistake(key, " is not UTF-8");
    const bool is_quoted = node.Tag() == "!";
    if (form.is_string() || (form.is_null() && is_quoted)) return Json(text);
    Json plain = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (form.is_number() && !plain.is_number_unsigned())
      return Mistake(key, " must be a whole number from 0, not ", Quote(text));
    return plain.is_number() || plain.is_boolean() ? plain : Json(text);
  }

 private:
  // Aliases can make a short text into very many values, or into a loop.
  static constexpr int kMostValues = 100'000;
  static constexpr size_t kLongestKey = 1000;

  // One that a Secret can have as a key. A wrong one may be NAME=SECRET, so no message shows it.
  static bool IsVariableName(const std::string& name) {
    const auto is_plain = [](char c) {
      return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
    };
    return !name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, is_plain);
  }

  StatusOr<Json> List(const YAML::Node& node, const Json& form, const std::string& key) {
    std::vector<YAML::Node> items = {node};
    if (node.IsSequence()) items = std::vector<YAML::Node>(node.begin(), node.end());
    Json list = Json::array();
    for (const YAML::Node& item : items) {
      if (item.IsNull()) return Mistake(key, " has an empty item");
      OARLOCK_ASSIGN(list.emplace_back(),
                     Convert(item, form.is_null() ? form : form[0], key + "[]"));
    }
    return list;
  }

  StatusOr<Json> Map(const YAML::Node& node, const Json& form, const std::string& key) {
    if (!node.IsMap()) return Mistake(key, " must be a map of keys to values");
    // Kubernetes takes only text as their values.
    const Json free = key == "cluster.env" || key.ends_with(".node_selector") ? Json("") : Json();
    Json map = Json::object();
    for (const auto& entry : node) {
      const std::string& name = entry.first.Scalar();
      const std::string path = Cat(key, ".", name);
      if (!IsUtf8(name)) return Mistake("the key ", Quote(path), " is not UTF-8");
      if (key == "cluster.env" && !IsVariableName(name))
        return Mistake(
            "cluster.env: a variable's name has only letters, digits, '_', '-' and '.', and does "
            "not start with a digit");
      if (!form.empty() && !form.contains(name)) {
        std::vector<std::string> known;
        for (const auto& item : form.items()) known.push_back(Cat(key, ".", item.key()));
        return Mistake("unknown key ", Quote(path), "; the nearest is ",
                       Quote(Nearest(path, known)));
      }
      if (map.contains(name)) return Mistake(path, " is given twice");
      OARLOCK_ASSIGN(map[name], Convert(entry.second, form.empty() ? free : form[name], path));
    }
    return map;
  }

  int values_ = 0;
};

}  // namespace

Status MergeCluster(const YAML::Node& node, std::string& json) {
  OARLOCK_ASSIGN(const Json given, Converter().Convert(node, Forms(), "cluster"));
  Json merged = Json::parse(json);
  merged.merge_patch(given);
  json = merged.is_null() ? "{}" : merged.dump();
  return OkStatus();
}

}  // namespace oarlock
