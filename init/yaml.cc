#include "init/yaml.h"

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "data/formats/unicode.h"
#include "data/guesses/names.h"
#include "proto/job.pb.h"
#include "settings/key.h"
#include "table/row_index.h"
#include "table/row_record.h"

namespace oarlock {
namespace {

using Texts = std::vector<std::string>;

// Whether `text` starts with a character that YAML forbids, or that some of its readers take for a
// line end, or that turns the direction of writing. Other bytes need not be UTF-8, as a path may
// hold any.
bool StartsUnprintable(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0; };
  if (byte(0) < ' ' || byte(0) == 0x7F) return true;
  if (byte(0) == 0xC2) return byte(1) >= 0x80 && byte(1) < 0xA0;
  if (byte(0) == 0xE2 && byte(1) == 0x80 && byte(2) >= 0xA8 && byte(2) <= 0xAE) return true;
  if (byte(0) == 0xE2 && byte(1) == 0x81 && byte(2) >= 0xA6 && byte(2) <= 0xA9) return true;
  const auto starts = [&](const char* character) { return text.starts_with(character); };
  return std::ranges::any_of(std::array{"\uFEFF", "\uFFFE", "\uFFFF"}, starts);
}

std::string YamlText(std::string_view text, std::string_view also_escaped = "") {
  std::string printable;
  while (!text.empty()) {
    if (StartsUnprintable(text)) {
      printable += absl::StrFormat("\\u%04x", static_cast<uint32_t>(TakeCodePoint(text)));
      continue;
    }
    if (also_escaped.find(text[0]) != std::string_view::npos) printable += '\\';
    printable += text[0];
    text.remove_prefix(1);
  }
  return printable;
}

std::string Scalar(const std::string& text) {
  static const std::set<std::string> typed = {"null", "true", "false", "yes", "no",
                                              "on",   "off",  "y",     "n"};
  const auto starts_plain = [](char c) { return absl::ascii_isalpha(c) || c == '_' || c == '/'; };
  const auto is_plain = [&](char c) {
    return starts_plain(c) || absl::ascii_isdigit(c) || c == '.' || c == '-';
  };
  if (starts_plain(text[0]) && std::ranges::all_of(text, is_plain) &&
      !typed.contains(FoldCase(text)))
    return text;
  return Cat("\"", YamlText(text, "\"\\"), "\"");
}

std::string List(const Texts& items) {
  const auto add = [](std::string* text, const std::string& item) { *text += Scalar(item); };
  return Cat("[", absl::StrJoin(items, ", ", add), "]");
}

std::string Comment(std::string_view text) { return Cat("# ", YamlText(text), "\n"); }

std::string Line(std::string text, std::string_view comment = "") {
  constexpr size_t kCommentColumn = 34;
  if (comment.empty()) return text + "\n";
  text.resize(std::max(text.size() + 2, kCommentColumn), ' ');
  return text + Comment(comment);
}

std::string Entries(std::string_view key, const Texts& paths, std::string_view comment = "") {
  std::string text = Line(Cat("  ", key, ":"), comment);
  for (const std::string& path : paths) text += Line("    - " + Scalar(path));
  return text;
}

std::string Files(const Survey& survey, const InitPlan& plan) {
  std::string text = Entries("train", survey.train);
  if (!survey.eval.empty()) text += Entries("eval", survey.eval, "By their names");
  if (plan.eval_fraction > 0) {
    text += Line(Cat("  eval_fraction: ", plan.eval_fraction), "Held out, and scored at the end");
    if (const SurveyColumn* time = plan.times.split_by)
      text +=
          Line("  eval_time: " + Scalar(time->name), "The latest rows, which are then trained too");
  }
  text += Line("  format: " + survey.format->name);
  if (const std::optional<Delimiter> delimiter = survey.delimiter) {
    text +=
        Line("  delimiter: " + Scalar(*delimiter == '\t' ? "tab" : std::string(delimiter->text())));
  }
  if (!survey.quoting) text += Line("  quoting: false", "Quotes are ordinary characters");
  if (!plan.decimal.empty()) text += Line("  decimal: " + Scalar(plan.decimal));
  if (plan.date_order != DateOrder::kUnknown)
    text += Line(
        Cat("  date_order: ", plan.date_order == DateOrder::kDayFirst ? "day" : "month", "_first"));
  if (!plan.times.features.empty()) text += Line("  time_zone: UTC", "For hours and weekdays");
  if (const BadRowPlan& bad_rows = plan.bad_rows; !bad_rows.limit.empty())
    text += Line("  max_bad_rows: " + bad_rows.limit, bad_rows.note);
  if (Texts names = survey.declared_columns; !names.empty()) {
    std::ranges::transform(names, names.begin(), InUtf8);
    if (survey.has_made_up_names)
      text += "  " + Comment("There is no header; rename these at will.");
    text += Line("  columns: " + List(names));
  }
  return text;
}

std::string Feature(const ColumnRole& role) {
  std::string settings;
  if (role.size > 1) settings += Cat(", size: ", role.size);
  if (!role.transform.empty()) settings += ", transform: " + role.transform;
  if (!role.split.empty()) settings += ", split: " + Scalar(role.split);
  if (!role.missing.empty()) settings += ", missing: " + List(role.missing);
  if (role.as_text) settings += ", as_text: true";
  if (!role.padding.empty()) settings += ", padding: " + Scalar(role.padding);
  if (!role.share.empty()) settings += ", share: " + Scalar(role.share);
  if (role.weighted) settings += ", weighted: true";
  if (role.interact) settings += ", interact: true";
  const std::string name = Scalar(role.column->name);
  return settings.empty() ? name : Cat("{name: ", name, settings, "}");
}

std::string Feature(const TimeFeature& feature) {
  return Cat("{column: ", Scalar(feature.column->name),
             feature.since != nullptr ? ", since: " + Scalar(feature.since->name)
                                      : ", part: " + feature.part,
             feature.has_buckets ? ", buckets: 16" : "", "}");
}

std::string Columns(const InitPlan& plan) {
  std::string text = Line("  label: " + Scalar(plan.label.column->name), plan.label.note);
  if (!plan.label.is_binary()) text += Line("  objective: " + Spelling(plan.label.objective));
  if (!plan.label.positive.empty()) {
    text += Line("  positive: " + List(plan.label.positive), "Any other value is 0");
  }
  const auto add = [&](ColumnRole::Kind kind, const char* heading, const char* start) {
    const bool has_times = kind == ColumnRole::kSparse && !plan.times.features.empty();
    if (has_times || std::ranges::count(plan.roles, kind, &ColumnRole::kind) > 0)
      text += Line(heading);
    for (const ColumnRole& role : plan.roles) {
      if (role.kind == kind) text += Line(start + Feature(role), role.note);
    }
  };
  add(ColumnRole::kDense, "  dense:", "    - ");
  add(ColumnRole::kSparse, "  sparse:", "    - ");
  for (const TimeFeature& feature : plan.times.features) text += Line("    - " + Feature(feature));
  add(ColumnRole::kIgnored, "  # Left out:", "  # - ");
  return text;
}

std::string ByteSize(double bytes) {
  size_t unit = 0;
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  bytes /= 1024;
  for (; bytes >= 999 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return absl::StrFormat("%.3g %s", bytes, kUnits[unit]);
}

// A row has a vector and a weight, AdaGrad's sum for each, and a slot in an index that is half
// full. In a small job it has the stamp of `table_l2` too.
std::string Model(const InitPlan& plan) {
  const pb::ModelConfig& model = plan.model;
  const size_t row_bytes = RowRecord::kHeaderBytes +
                           2 * sizeof(float) * (model.embedding_dim() + 1) +
                           2 * sizeof(RowIndex::Slot) + (plan.is_small ? 2 * sizeof(float) : 0);
  const std::string memory =
      Cat("Table memory: about ", ByteSize(1.0 * plan.table_rows * row_bytes), ", for ",
          Count(plan.table_rows, "key"));
  return Line("model:") + Line("  type: " + model.type(), "Or lr, or fm") +
         Line(Cat("  embedding_dim: ", model.embedding_dim()), memory) +
         Line(Cat("  hidden: [", absl::StrJoin(model.hidden(), ", "), "]"));
}

}  // namespace

std::string JobFileText(const Survey& survey, const InitPlan& plan) {
  std::string text = Comment(
      Cat("Guessed by `oarlock init` from ", WithCommas(std::ssize(survey.runs)), " of ",
          survey.is_counted ? "" : "about ", Count(survey.training_rows, "training row"), "."));
  for (const std::string& warning : plan.warnings) text += Comment("Warning: " + warning);
  text += Line("data:") + Files(survey, plan) + Columns(plan) + Model(plan);
  return text + Line("train:") + Line("  tune: true", "The rows decide the epochs and the rates");
}

}  // namespace oarlock
