#include "settings/text.h"

#include <absl/strings/str_join.h>

namespace oarlock {
namespace {

// yaml-cpp's emitter would replace bytes that are not UTF-8, and a path may hold any.
std::string Quoted(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool escaped = (c >= 0 && c < ' ') || c == '"' || c == '\\';
    quoted += escaped ? Cat("\\x", absl::Hex(c, absl::kZeroPad2)) : std::string(1, c);
  }
  return quoted + '"';
}

// Whether the job has yet to choose the list: see job/choices.h.
bool IsStillOpen(const Section& section, const KeyField& key) {
  const auto* model = google::protobuf::DynamicCastToGenerated<pb::ModelConfig>(&section);
  return Declared(key).ruled() == "fitted" ||
         (model != nullptr && !model->has_type() && !model->has_program());
}

// Each is "key: value".
std::vector<std::string> Entries(const Section& section) {
  std::vector<std::string> entries;
  for (const KeyField& key : KeysOf(section)) {
    // Left out, an empty list would get the default that a rule chooses.
    const bool is_empty_on_purpose = key.is_repeated() && Declared(key).has_ruled() &&
                                     NameOf(section).empty() && !IsStillOpen(section, key);
    if (IsSet(section, key) || is_empty_on_purpose)
      entries.push_back(Cat(key.name(), ": ", ToYaml(section, key)));
  }
  // Left out, a batch size that is still to be chosen would be taken from the parent.
  const auto* train = google::protobuf::DynamicCastToGenerated<pb::TrainConfig>(&section);
  if (train != nullptr && train->has_init_from() && !train->has_batch_size())
    entries.emplace_back("batch_size: null");
  return entries;
}

}  // namespace

std::string ToYaml(const Section& section, const KeyField& key) {
  std::vector<std::string> items;
  for (const Section* item : SectionsOf(section, key))
    items.push_back(Cat("{", absl::StrJoin(Entries(*item), ", "), "}"));
  if (!HoldsSections(key)) items = ValuesOf(section, key);
  if (key.cpp_type() == KeyField::CPPTYPE_STRING || key.enum_type() != nullptr) {
    for (std::string& item : items) item = Quoted(item);
  }
  if (key.is_repeated()) return Cat("[", absl::StrJoin(items, ", "), "]");
  return items.empty() ? "null" : items[0];
}

std::string ToYaml(const pb::Job& job) {
  std::string text;
  for (const KeyField& key : KeysOf(job)) {
    const Section& section = pb::Job::GetReflection()->GetMessage(job, &key);
    text += Cat(key.name(), ":\n  ", absl::StrJoin(Entries(section), "\n  "), "\n");
  }
  return text;
}

}  // namespace oarlock
