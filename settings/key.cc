#include "settings/key.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

namespace oarlock {
namespace {

using Reflection = google::protobuf::Reflection;

// The shortest text that reads back as `number`.
template <typename Number>
std::string Shortest(Number number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

// `index` is -1 for a key that is no list.
std::string ValueAt(const Section& section, const KeyField& key, int index) {
  const Reflection& r = *section.GetReflection();
#define OARLOCK_VALUE(Type) \
  (index < 0 ? r.Get##Type(section, &key) : r.GetRepeated##Type(section, &key, index))
  switch (key.cpp_type()) {
    case KeyField::CPPTYPE_INT32:
      return Shortest(OARLOCK_VALUE(Int32));
    case KeyField::CPPTYPE_INT64:
      return Shortest(OARLOCK_VALUE(Int64));
    case KeyField::CPPTYPE_UINT64:
      return Shortest(OARLOCK_VALUE(UInt64));
    case KeyField::CPPTYPE_FLOAT:
      return Shortest(OARLOCK_VALUE(Float));
    case KeyField::CPPTYPE_DOUBLE:
      return Shortest(OARLOCK_VALUE(Double));
    case KeyField::CPPTYPE_BOOL:
      return OARLOCK_VALUE(Bool) ? "true" : "false";
    case KeyField::CPPTYPE_ENUM:
      return Spelling(*OARLOCK_VALUE(Enum));
    default:
      return OARLOCK_VALUE(String);
  }
#undef OARLOCK_VALUE
}

// Takes 1000, and 1e3 too.
template <typename Integer>
bool ParseInteger(const std::string& text, Integer* value) {
  double number = 0;
  return absl::SimpleAtoi(text, value) ||
         (absl::SimpleAtod(text, &number) && std::abs(number) < 0x1p53 &&
          number == std::floor(number) &&
          absl::SimpleAtoi(std::to_string(static_cast<int64_t>(number)), value));
}

bool ParseBool(const std::string& text, bool* value) {
  *value = text == "true";
  return *value || text == "false";
}

// "a, b or c".
std::string Choices(std::vector<std::string> words) {
  const std::string last = words.back();
  words.pop_back();
  return Cat(absl::StrJoin(words, ", "), " or ", last);
}

}  // namespace

const KeyField* FindKey(const google::protobuf::Descriptor& section, std::string_view name) {
  for (const KeyField& key : KeysOf(section)) {
    if (key.name() == name || (Declared(key).has_alias() && Declared(key).alias() == name))
      return &key;
  }
  return nullptr;
}

std::string Spelling(const google::protobuf::EnumValueDescriptor& value) {
  // The value starts with the enum's name, with an underscore after each of its words.
  const std::string type(value.type()->name());
  const size_t prefix = type.size() + std::ranges::count_if(type, absl::ascii_isupper);
  return FoldCase(value.name()).substr(prefix);
}

std::vector<std::string> Spellings(const KeyField& key) {
  std::vector<std::string> words(key.enum_type()->value_count());
  for (int i = 0; i < std::ssize(words); ++i) words[i] = Spelling(*key.enum_type()->value(i));
  return words;
}

bool IsSet(const Section& section, const KeyField& key) {
  const Reflection& r = *section.GetReflection();
  return key.is_repeated() ? r.FieldSize(section, &key) > 0 : r.HasField(section, &key);
}

bool IsInUse(const Section& section, const KeyField& key) {
  if (!IsSet(section, key)) return false;
  if (key.is_repeated() || HoldsSections(key)) return true;
  const std::string value = ValueAt(section, key, -1);
  if (key.cpp_type() == KeyField::CPPTYPE_STRING) return !value.empty();
  return key.enum_type() != nullptr ? value != Spellings(key)[0] : value != "0" && value != "false";
}

void Unset(Section& section, const KeyField& key) {
  section.GetReflection()->ClearField(&section, &key);
}

std::vector<std::string> ValuesOf(const Section& section, const KeyField& key) {
  if (!key.is_repeated()) {
    if (!IsSet(section, key) && !key.has_default_value()) return {};
    return {ValueAt(section, key, -1)};
  }
  std::vector<std::string> texts(section.GetReflection()->FieldSize(section, &key));
  for (int i = 0; i < std::ssize(texts); ++i) texts[i] = ValueAt(section, key, i);
  return texts;
}

Status PutValue(Section& section, const KeyField& key, const std::string& text) {
  const Reflection& r = *section.GetReflection();
#define OARLOCK_PUT(Type, value) \
  (key.is_repeated() ? r.Add##Type(&section, &key, value) : r.Set##Type(&section, &key, value))
#define OARLOCK_PARSE(Type, CppType, parse, expected)                                    \
  {                                                                                      \
    CppType value{};                                                                     \
    if (!parse(text, &value)) return Mistake("must be " expected ", not ", Quote(text)); \
    OARLOCK_PUT(Type, value);                                                            \
  }                                                                                      \
  break
  switch (key.cpp_type()) {
    case KeyField::CPPTYPE_INT32:
      OARLOCK_PARSE(Int32, int32_t, ParseInteger, "a whole number below 2^31");
    case KeyField::CPPTYPE_INT64:
      OARLOCK_PARSE(Int64, int64_t, ParseInteger, "a whole number");
    case KeyField::CPPTYPE_UINT64:
      OARLOCK_PARSE(UInt64, uint64_t, ParseInteger, "a whole number from 0");
    case KeyField::CPPTYPE_FLOAT:
      OARLOCK_PARSE(Float, float, absl::SimpleAtof, "a number");
    case KeyField::CPPTYPE_DOUBLE:
      OARLOCK_PARSE(Double, double, absl::SimpleAtod, "a number");
    case KeyField::CPPTYPE_BOOL:
      OARLOCK_PARSE(Bool, bool, ParseBool, "true or false");
    case KeyField::CPPTYPE_ENUM: {
      const std::vector<std::string> words = Spellings(key);
      const auto found = std::ranges::find(words, text);
      if (found == words.end()) return Mistake("must be ", Choices(words), ", not ", Quote(text));
      OARLOCK_PUT(Enum, key.enum_type()->value(static_cast<int>(found - words.begin())));
      break;
    }
    default:
      OARLOCK_PUT(String, text);
  }
#undef OARLOCK_PARSE
#undef OARLOCK_PUT
  return OkStatus();
}

void SetValues(Section& section, const KeyField& key, const std::vector<std::string>& texts) {
  Unset(section, key);
  for (const std::string& text : texts) OARLOCK_CHECK(PutValue(section, key, text).ok());
}

std::vector<const Section*> SectionsOf(const Section& section, const KeyField& key) {
  if (!HoldsSections(key) || !IsSet(section, key)) return {};
  const Reflection& r = *section.GetReflection();
  if (!key.is_repeated()) return {&r.GetMessage(section, &key)};
  std::vector<const Section*> items(r.FieldSize(section, &key));
  for (int i = 0; i < std::ssize(items); ++i) items[i] = &r.GetRepeatedMessage(section, &key, i);
  return items;
}

std::vector<Section*> SectionsOf(Section& section, const KeyField& key) {
  std::vector<Section*> items;
  for (const Section* item : SectionsOf(std::as_const(section), key))
    items.push_back(const_cast<Section*>(item));
  return items;
}

Status VisitKeys(Section& section, const KeyVisitor& visit, const std::string& prefix) {
  for (const KeyField& key : KeysOf(section)) {
    const std::string name = Cat(prefix, key.name());
    OARLOCK_TRY(visit(section, key, name));
    for (Section* item : SectionsOf(section, key))
      OARLOCK_TRY(VisitKeys(*item, visit, PrefixOf(name, *item)));
  }
  return OkStatus();
}

std::string PrefixOf(const std::string& name, const Section& item) {
  const std::string feature = NameOf(item);
  return feature.empty() ? name + "." : Cat(name, ", ", Quote(feature), ": ");
}

std::string NameOf(const Section& section) {
  const KeyField* name = section.GetDescriptor()->FindFieldByName("name");
  return name == nullptr ? "" : ValueAt(section, *name, -1);
}

}  // namespace oarlock
