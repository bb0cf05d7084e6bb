#include "job/job_yaml.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <yaml-cpp/yaml.h>

#include "job/cluster.h"
#include "settings/given.h"

namespace oarlock {
namespace {

using Descriptor = google::protobuf::Descriptor;

void ListKeys(const Descriptor& section, const std::string& prefix,
              std::vector<std::string>& keys) {
  for (const KeyField& key : KeysOf(section)) {
    keys.push_back(Cat(prefix, key.name()));
    if (HoldsSections(key)) ListKeys(*key.message_type(), Cat(prefix, key.name(), "."), keys);
  }
}

std::string NearestKey(const Descriptor& section, const std::string& prefix,
                       const std::string& name) {
  std::vector<std::string> keys;
  ListKeys(*pb::Job::descriptor(), "", keys);
  // The right name in the wrong section.
  const auto moved =
      std::ranges::find_if(keys, [&](const auto& key) { return key.ends_with("." + name); });
  if (moved != keys.end()) return *moved;
  keys.clear();
  ListKeys(section, prefix, keys);
  if (prefix.empty()) keys.emplace_back("cluster");
  return Nearest(prefix + name, keys);
}

class Reader {
 public:
  Reader(std::string source, bool shows_lines, WrittenJob* written)
      : source_(std::move(source)), shows_lines_(shows_lines), written_(written) {}

  Status Read(const YAML::Node& node) { return ReadSection(node, {}, written_->job); }

 private:
  struct Place {
    std::string key;   // Such as "data.sparse.dim".
    std::string name;  // The same for messages, with the feature's name if that is known.
  };

  Status ReadSection(const YAML::Node& node, const Place& place, Section& section) {
    const Descriptor& descriptor = *section.GetDescriptor();
    const KeyField* name_key = FindKey(descriptor, "name");
    if (node.IsScalar() && name_key != nullptr) return ReadValue(node, place, *name_key, section);
    if (!node.IsMap()) {
      return At(node, place.key.empty() ? "the job" : place.name,
                " must be a map of keys to values");
    }
    if (const YAML::Node name = node["name"]; name_key != nullptr && name && name.IsScalar()) {
      OARLOCK_TRY(ReadValue(name, place, *name_key, section));
    }
    const std::string prefix = place.key.empty() ? "" : place.key + ".";
    const std::string shown = place.key.empty() ? "" : PrefixOf(place.name, section);
    std::set<std::string> seen;
    for (const auto& entry : node) {
      const std::string& written = entry.first.Scalar();
      const KeyField* key = FindKey(descriptor, written);
      if (key == nullptr && prefix + written != "cluster") {
        return At(entry.first, "unknown key ", Quote(prefix + written), "; the nearest is ",
                  Quote(NearestKey(descriptor, prefix, written)));
      }
      const std::string name = key == nullptr ? written : std::string(key->name());
      if (!seen.insert(name).second) return At(entry.first, shown, written, " is given twice");
      OARLOCK_TRY(key == nullptr
                      ? ReadCluster(entry.second)
                      : ReadKey(entry.second, {prefix + name, shown + written}, *key, section));
    }
    return OkStatus();
  }

  Status ReadCluster(const YAML::Node& node) {
    const Status status = MergeCluster(node, written_->cluster);
    return status.ok() ? status : At(node, Message(status));
  }

  Status ReadKey(const YAML::Node& node, const Place& place, const KeyField& key,
                 Section& section) {
    // An override merges into a section, and replaces anything else.
    if (!HoldsSections(key) || key.is_repeated() || node.IsNull()) Unset(section, key);
    MarkGiven(section, key, node.IsNull() ? Given::kAsNull : Given::kAsValue);
    if (node.IsNull()) return OkStatus();
    const auto read = [&](const YAML::Node& item) {
      if (!HoldsSections(key)) return ReadValue(item, place, key, section);
      const auto& r = *section.GetReflection();
      return ReadSection(
          item, place,
          key.is_repeated() ? *r.AddMessage(&section, &key) : *r.MutableMessage(&section, &key));
    };
    if (!key.is_repeated() || !node.IsSequence()) return read(node);
    for (const YAML::Node& item : node) OARLOCK_TRY(read(item));
    return OkStatus();
  }

  Status ReadValue(const YAML::Node& node, const Place& place, const KeyField& key,
                   Section& section) {
    if (!node.IsScalar()) return At(node, place.name, " must be a single value");
    std::string text = node.Scalar();
    if (bool flag = false;
        key.cpp_type() == KeyField::CPPTYPE_BOOL && YAML::convert<bool>::decode(node, flag))
      text = flag ? "true" : "false";
    const Status put = PutValue(section, key, text);
    return put.ok() ? put : At(node, place.name, " ", Message(put));
  }

  template <typename... Parts>
  Status At(const YAML::Node& node, const Parts&... parts) const {
    const bool placed = shows_lines_ && !node.Mark().is_null();
    return Mistake(source_, placed ? Cat(":", node.Mark().line + 1) : "", ": ", parts...);
  }

  std::string source_;
  bool shows_lines_;
  WrittenJob* written_;
};

// KEY=VALUE as a job file of its own. Only a list, a map or a quoted value is read as YAML.
StatusOr<YAML::Node> OverrideNode(const std::string& setting) {
  const size_t equals = setting.find('=');
  if (equals == std::string::npos) return Mistake("--set takes KEY=VALUE, not ", Quote(setting));
  const std::string value = setting.substr(equals + 1);
  const bool is_yaml = value.empty() || value == "null" || value.find_first_of("[{\"'") == 0;
  YAML::Node node = is_yaml ? YAML::Load(value) : YAML::Node(value);
  const std::vector<std::string> names = absl::StrSplit(setting.substr(0, equals), '.');
  for (const std::string& name : std::views::reverse(names)) {
    YAML::Node section;
    section[name] = node;
    node.reset(section);
  }
  return node;
}

// YAML counts a lone CR as a line end, and yaml-cpp does not. Text with a zero byte is UTF-16.
std::string WithLineFeeds(std::string text) {
  if (text.find('\0') != std::string::npos) {
    if (text.find('\n') == std::string::npos)
      absl::StrReplaceAll({{{"\r\0", 2}, {"\n\0", 2}}}, &text);
    return text;
  }
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}

Status CheckIndentation(const std::string& text, const std::string& source) {
  int line = 0;
  for (const absl::string_view each : absl::StrSplit(text, '\n')) {
    ++line;
    const size_t start = each.find_first_not_of(" \t");
    if (start != absl::string_view::npos && each[start] != '#' && each.find('\t') < start)
      return Mistake(source, ":", line, ": the line is indented with a tab; YAML needs spaces");
  }
  return OkStatus();
}

}  // namespace

StatusOr<WrittenJob> ParseJobYaml(const std::string& text, const std::string& source,
                                  const std::vector<std::string>& overrides) {
  const std::string lines = WithLineFeeds(text);
  WrittenJob written;
  std::string reading = source;
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(lines);
    if (documents.size() > 1) return Mistake(source, " holds more than one YAML document");
    if (!documents.empty() && !documents[0].IsNull()) {
      OARLOCK_TRY(Reader(source, /*shows_lines=*/true, &written).Read(documents[0]));
    }
    for (const std::string& setting : overrides) {
      // A value of the cluster section may be a secret.
      reading =
          "--set " + Escape(setting.substr(
                         0, setting.starts_with("cluster") ? setting.find('=') : setting.size()));
      OARLOCK_ASSIGN(const YAML::Node node, OverrideNode(setting));
      OARLOCK_TRY(Reader(reading, /*shows_lines=*/false, &written).Read(node));
    }
  } catch (const YAML::Exception& error) {
    // A tab is no fault inside brackets, so it is blamed only now.
    OARLOCK_TRY(reading == source ? CheckIndentation(lines, source) : OkStatus());
    return Mistake(reading, ":", error.mark.line + 1,
                   ": this is not valid YAML: ", Escape(error.msg));
  }
  return written;
}

}  // namespace oarlock
