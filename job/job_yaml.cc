#include "job/job_yaml.h"

#include <charconv>
#include <ranges>

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <yaml-cpp/yaml.h>

#include "job/job_cluster.h"

namespace oarlock {
namespace {

using Field = google::protobuf::FieldDescriptor;
using Descriptor = google::protobuf::Descriptor;
using ProtoMessage = google::protobuf::Message;

void ListKeys(const Descriptor& descriptor, const std::string& prefix,
              std::vector<std::string>& keys) {
  for (int i = 0; i < descriptor.field_count(); ++i) {
    const Field& field = *descriptor.field(i);
    keys.push_back(Cat(prefix, field.name()));
    if (field.message_type() != nullptr)
      ListKeys(*field.message_type(), Cat(prefix, field.name(), "."), keys);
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

// Takes 1000, and 1e3 too.
template <typename Integer>
bool ParseInteger(const std::string& text, Integer& value) {
  double number = 0;
  return absl::SimpleAtoi(text, &value) ||
         (absl::SimpleAtod(text, &number) && std::abs(number) < 0x1p53 &&
          number == std::floor(number) &&
          absl::SimpleAtoi(std::to_string(static_cast<int64_t>(number)), &value));
}

class Reader {
 public:
  Reader(std::string source, WrittenJob* written)
      : source_(std::move(source)), keys_(&written->keys), cluster_(&written->cluster) {}

  Status ReadSection(const YAML::Node& node, const std::string& path, ProtoMessage& message) {
    const Descriptor& descriptor = *message.GetDescriptor();
    if (node.IsScalar() && descriptor.FindFieldByName("name") != nullptr) {
      return ReadScalar(node, path, *descriptor.FindFieldByName("name"), message);
    }
    if (!node.IsMap())
      return At(node, path.empty() ? "the job" : path, " must be a map of keys to values");
    const std::string prefix = path.empty() ? "" : path + ".";
    std::set<std::string> seen;
    for (const auto& entry : node) {
      std::string name = entry.first.Scalar();
      const std::string key = prefix + name;
      const Field* field = descriptor.FindFieldByName(name);
      if (key == "data.label" || key == "data.labels") {
        // One key, whose value is stored in either of two fields.
        for (const char* spelling : {"labels", "label"}) {
          message.GetReflection()->ClearField(&message,
                                              descriptor.FindFieldByName(name = spelling));
        }
        field = descriptor.FindFieldByName(entry.second.IsSequence() ? "labels" : "label");
      }

      if (field == nullptr && key != "cluster") {
        return At(entry.first, "unknown key ", Quote(key), "; the nearest is ",
                  Quote(NearestKey(descriptor, prefix, name)));
      }
      if (!seen.insert(name).second) return At(entry.first, key, " is given twice");
      OARLOCK_TRY(field == nullptr ? ReadCluster(entry.second)
                                   : ReadField(entry.second, key, *field, message));
    }
    return OkStatus();
  }

  void HideLines() { lines_ = false; }

 private:
  Status ReadCluster(const YAML::Node& node) {
    const Status status = MergeCluster(node, *cluster_);
    return status.ok() ? status : At(node, Message(status));
  }

  Status ReadField(const YAML::Node& node, const std::string& key, const Field& field,
                   ProtoMessage& message) {
    const auto& reflection = *message.GetReflection();
    const bool is_section = field.message_type() != nullptr;
    // An override merges into a section, and replaces anything else.
    if (!is_section || field.is_repeated() || node.IsNull())
      reflection.ClearField(&message, &field);
    if (node.IsNull()) {
      std::erase_if(*keys_,
                    [&](const std::string& given) { return (given + ".").starts_with(key + "."); });
      return OkStatus();
    }
    keys_->insert(key);
    const auto read = [&](const YAML::Node& item) {
      if (!is_section) return ReadScalar(item, key, field, message);
      return ReadSection(item, key,
                         field.is_repeated() ? *reflection.AddMessage(&message, &field)
                                             : *reflection.MutableMessage(&message, &field));
    };
    if (!field.is_repeated() || !node.IsSequence()) return read(node);
    for (const YAML::Node& item : node) {
      OARLOCK_TRY(read(item));
    }
    return OkStatus();
  }

  Status ReadScalar(const YAML::Node& node, const std::string& key, const Field& field,
                    ProtoMessage& message) {
    using Reflection = google::protobuf::Reflection;
    if (!node.IsScalar()) return At(node, key, " must be a single value");
    const std::string& text = node.Scalar();
    const auto store =
        [&]<typename T>(auto parse, void (Reflection::*set)(ProtoMessage*, const Field*, T) const,
                        void (Reflection::*add)(ProtoMessage*, const Field*, T) const,
                        std::string_view kind) {
          T value{};
          if (!parse(value)) return At(node, key, " must be ", kind, ", not ", Quote(text));
          (message.GetReflection()->*(field.is_repeated() ? add : set))(&message, &field,
                                                                        std::move(value));
          return OkStatus();
        };
    const auto integer = [&](auto& value) { return ParseInteger(text, value); };
    switch (field.cpp_type()) {
      case Field::CPPTYPE_INT32:
        return store(integer, &Reflection::SetInt32, &Reflection::AddInt32,
                     "a whole number below 2^31");
      case Field::CPPTYPE_INT64:
        return store(integer, &Reflection::SetInt64, &Reflection::AddInt64, "a whole number");
      case Field::CPPTYPE_UINT64:
        return store(integer, &Reflection::SetUInt64, &Reflection::AddUInt64,
                     "a whole number from 0");
      case Field::CPPTYPE_FLOAT:
        return store([&](float& value) { return absl::SimpleAtof(text, &value); },
                     &Reflection::SetFloat, &Reflection::AddFloat, "a number");
      case Field::CPPTYPE_DOUBLE:
        return store([&](double& value) { return absl::SimpleAtod(text, &value); },
                     &Reflection::SetDouble, &Reflection::AddDouble, "a number");
      case Field::CPPTYPE_BOOL:
        return store([&](bool& value) { return YAML::convert<bool>::decode(node, value); },
                     &Reflection::SetBool, &Reflection::AddBool, "true or false");
      default:
        break;
    }
    if (field.is_repeated()) {
      message.GetReflection()->AddString(&message, &field, text);
    } else {
      message.GetReflection()->SetString(&message, &field, text);
    }
    return OkStatus();
  }

  template <typename... Parts>
  Status At(const YAML::Node& node, const Parts&... parts) const {
    const bool placed = lines_ && !node.Mark().is_null();
    return Mistake(source_, placed ? Cat(":", node.Mark().line + 1) : "", ": ", parts...);
  }

  std::string source_;
  std::set<std::string>* keys_;
  std::string* cluster_;
  bool lines_ = true;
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

template <typename Number>
std::string Shortest(Number number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

// yaml-cpp's emitter would replace bytes that are not UTF-8, and a path may hold any.
std::string Quoted(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool escaped = (c >= 0 && c < ' ') || c == '"' || c == '\\';
    quoted += escaped ? Cat("\\x", absl::Hex(c, absl::kZeroPad2)) : std::string(1, c);
  }
  return quoted + '"';
}

std::vector<std::string> Entries(const ProtoMessage& message);

std::string ValueText(const ProtoMessage& message, const Field& field, int index) {
  const auto& r = *message.GetReflection();
#define OARLOCK_VALUE(Type) \
  (index < 0 ? r.Get##Type(message, &field) : r.GetRepeated##Type(message, &field, index))
  switch (field.cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return Cat("{", absl::StrJoin(Entries(OARLOCK_VALUE(Message)), ", "), "}");
    case Field::CPPTYPE_INT32:
      return Shortest(OARLOCK_VALUE(Int32));
    case Field::CPPTYPE_INT64:
      return Shortest(OARLOCK_VALUE(Int64));
    case Field::CPPTYPE_UINT64:
      return Shortest(OARLOCK_VALUE(UInt64));
    case Field::CPPTYPE_FLOAT:
      return Shortest(OARLOCK_VALUE(Float));
    case Field::CPPTYPE_DOUBLE:
      return Shortest(OARLOCK_VALUE(Double));
    case Field::CPPTYPE_BOOL:
      return OARLOCK_VALUE(Bool) ? "true" : "false";
    default:
      return Quoted(OARLOCK_VALUE(String));
  }
#undef OARLOCK_VALUE
}

// "key: value" for each field that is set, and for each list of a section.
std::vector<std::string> Entries(const ProtoMessage& message) {
  const auto& reflection = *message.GetReflection();
  std::vector<std::string> entries;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field& field = *message.GetDescriptor()->field(i);
    if (field.is_repeated()) {
      std::vector<std::string> items(reflection.FieldSize(message, &field));
      const bool is_feature = message.GetDescriptor()->FindFieldByName("name") != nullptr;
      static const std::set<std::string> rare = {"labels",  "objective",     "accept",
                                                 "exclude", "exclude_steps", "reset"};
      if (items.empty() && (is_feature || rare.contains(std::string(field.name())))) continue;
      for (int n = 0; n < std::ssize(items); ++n) items[n] = ValueText(message, field, n);
      entries.push_back(Cat(field.name(), ": [", absl::StrJoin(items, ", "), "]"));
    } else if (reflection.HasField(message, &field)) {
      entries.push_back(Cat(field.name(), ": ", ValueText(message, field, -1)));
    }
  }
  return entries;
}

}  // namespace

StatusOr<WrittenJob> ParseJobYaml(const std::string& text, const std::string& source,
                                  const std::vector<std::string>& overrides) {
  WrittenJob written;
  std::string reading = source;
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(text);
    if (documents.size() > 1) return Mistake(source, " holds more than one YAML document");
    if (!documents.empty() && !documents[0].IsNull()) {
      OARLOCK_TRY(Reader(source, &written).ReadSection(documents[0], "", written.job));
    }
    for (const std::string& setting : overrides) {
      // A value of the cluster section may be a secret.
      reading =
          "--set " + Escape(setting.substr(
                         0, setting.starts_with("cluster") ? setting.find('=') : setting.size()));
      OARLOCK_ASSIGN(const YAML::Node node, OverrideNode(setting));
      Reader reader(reading, &written);
      reader.HideLines();
      OARLOCK_TRY(reader.ReadSection(node, "", written.job));
    }
  } catch (const YAML::Exception& error) {
    return Mistake(reading, ":", error.mark.line + 1,
                   ": this is not valid YAML: ", Escape(error.msg));
  }
  return written;
}

std::string ToYaml(pb::Job job) {
  if (!job.data().labels().empty()) job.mutable_data()->clear_label();
  std::string text;
  for (int i = 0; i < pb::Job::descriptor()->field_count(); ++i) {
    const Field* section = pb::Job::descriptor()->field(i);
    const std::vector<std::string> entries =
        Entries(pb::Job::GetReflection()->GetMessage(job, section));
    text += Cat(section->name(), ":\n  ", absl::StrJoin(entries, "\n  "), "\n");
  }
  return text;
}

void WriteOutDefaults(ProtoMessage& message) {
  const auto& r = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    if (field->message_type() != nullptr && field->is_repeated()) {
      for (int n = 0; n < r.FieldSize(message, field); ++n) {
        WriteOutDefaults(*r.MutableRepeatedMessage(&message, field, n));
      }
    } else if (field->message_type() != nullptr) {
      if (message.GetDescriptor() != pb::Job::descriptor() && !r.HasField(message, field)) continue;
      WriteOutDefaults(*r.MutableMessage(&message, field));
    } else if (field->has_default_value()) {
#define OARLOCK_WRITE_OUT(TYPE, Type) \
  if (field->cpp_type() == Field::TYPE) r.Set##Type(&message, field, r.Get##Type(message, field))
      OARLOCK_WRITE_OUT(CPPTYPE_INT32, Int32);
      OARLOCK_WRITE_OUT(CPPTYPE_INT64, Int64);
      OARLOCK_WRITE_OUT(CPPTYPE_UINT64, UInt64);
      OARLOCK_WRITE_OUT(CPPTYPE_FLOAT, Float);
      OARLOCK_WRITE_OUT(CPPTYPE_DOUBLE, Double);
      OARLOCK_WRITE_OUT(CPPTYPE_BOOL, Bool);
      OARLOCK_WRITE_OUT(CPPTYPE_STRING, String);
#undef OARLOCK_WRITE_OUT
    }
  }
}

}  // namespace oarlock
