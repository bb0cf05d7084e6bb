#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "cli/job_commands.h"
#include "cli/output.h"

namespace oarlock {
namespace {

std::string ToJson(const pb::JobStatus& status) {
  using Json = nlohmann::ordered_json;
  Json json = {
      {"state", status.state()},
      {"step", status.progress().step()},
      {"checkpoint_step", status.checkpoint_step() < 0 ? Json() : Json(status.checkpoint_step())},
      {"rows_trained", status.progress().rows_trained()},
      {"processes", Json::array()}};
  if (!status.partition().empty()) json["partition"] = Escape(status.partition());
  for (const pb::ProcessStatus& process : status.processes()) {
    Json& entry = json["processes"].emplace_back(Json{{"role", RoleName(process.role())},
                                                      {"index", process.index()},
                                                      {"pid", process.pid()},
                                                      {"address", process.address()}});
    if (process.resident_bytes() > 0) entry["resident_bytes"] = process.resident_bytes();
    if (process.holds_tables())
      entry.update({{"rows", process.rows()}, {"bytes", process.bytes()}});
  }
  if (!status.warnings().empty())
    json["warnings"] = std::vector(status.warnings().begin(), status.warnings().end());
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string ToTable(const pb::JobStatus& status) {
  std::string text = Cat(status.state(), " at step ", WithCommas(status.progress().step()),
                         status.total_steps() > 0 ? " of " + WithCommas(status.total_steps()) : "",
                         status.partition().empty() ? "" : ", in " + Escape(status.partition()),
                         ", ", Count(status.progress().rows_trained(), "row"), " trained; ",
                         status.checkpoint_step() < 0
                             ? "no checkpoint yet"
                             : "checkpoint at step " + WithCommas(status.checkpoint_step()),
                         "\n");
  const auto line = [&](const auto&... cells) {
    text += absl::StrFormat("  %-8s %5s %8s  %-22s %14s %12s %12s\n", Cat(cells)...);
  };
  const auto mebibytes = [](int64_t bytes) {
    return absl::StrFormat("%.1f MiB", static_cast<double>(bytes) / (1 << 20));
  };
  if (!status.processes().empty())
    line("role", "index", "pid", "address", "rows", "tables", "memory");
  for (const pb::ProcessStatus& process : status.processes()) {
    line(RoleName(process.role()), process.index(), process.pid(),
         process.address().empty() ? "-" : process.address(),
         process.holds_tables() ? WithCommas(process.rows()) : "-",
         process.holds_tables() ? mebibytes(process.bytes()) : "-",
         process.resident_bytes() > 0 ? mebibytes(process.resident_bytes()) : "-");
  }
  return text;
}

}  // namespace

StatusOr<int> StatusCommand(const JobAddress& address, bool json) {
  OARLOCK_ASSIGN(const auto job, OpenJobHandle(address));
  OARLOCK_ASSIGN(const pb::JobStatus status, job->GetStatus());
  OARLOCK_TRY(Print(json ? ToJson(status) : ToTable(status)));
  if (!json) {
    for (const std::string& warning : status.warnings()) Tell("warning: ", warning);
  }
  return 0;
}

StatusOr<int> LogsCommand(const JobAddress& address, const std::string& process) {
  OARLOCK_ASSIGN(const auto job, OpenJobHandle(address));
  OARLOCK_ASSIGN(const auto logs, job->Logs(process));
  if (logs.empty()) {
    return Mistake(address.dir, " has no log",
                   process.empty() ? ""
                                   : " of " + Quote(process) +
                                         "; the names are like master, trainer-0 and pserver-1");
  }
  for (const auto& [name, log] : logs) {
    std::string text;
    for (const auto line : absl::StrSplit(log, '\n', absl::SkipEmpty()))
      text += Cat(process.empty() ? name + " | " : "", line, "\n");
    OARLOCK_TRY(Print(text));
  }
  return 0;
}

}  // namespace oarlock
