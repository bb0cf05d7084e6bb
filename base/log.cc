#include "base/log.h"

#include <cstdlib>
#include <memory>

#include <nlohmann/json.hpp>
#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/environment.h"
#include "base/printable.h"

namespace oarlock {
namespace {

// Children inherit the variable.
bool IsJson() {
  static const bool is_json = FromEnvironment({"OARLOCK_LOG_FORMAT"}) == "json";
  return is_json;
}

spdlog::logger MakeLogger(spdlog::sink_ptr sink) {
  spdlog::logger logger("oarlock", std::move(sink));
  logger.set_pattern(IsJson() ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})"
                              : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                     spdlog::pattern_time_type::utc);
  logger.flush_on(spdlog::level::info);
  return logger;
}

spdlog::logger& Logger() {
  static auto* const logger =
      new spdlog::logger(MakeLogger(std::make_shared<spdlog::sinks::stderr_sink_mt>()));
  return *logger;
}

}  // namespace

void LogLine(bool warning, std::string_view line) {
  using Json = nlohmann::json;
  const std::string text =
      IsJson() ? Json(line).dump(-1, ' ', false, Json::error_handler_t::replace) : Printable(line);
  Logger().log(warning ? spdlog::level::warn : spdlog::level::info,
               spdlog::string_view_t(text.data(), text.size()));
}

Status LogToFile(const std::string& path) {
  try {
    Logger() = MakeLogger(std::make_shared<spdlog::sinks::basic_file_sink_mt>(path));
  } catch (const spdlog::spdlog_ex& error) {
    return Error(StatusCode::kInternal, error.what());
  }
  return OkStatus();
}

void CheckFailed(const char* condition, const char* file, int line) {
  LogWarning("broken invariant at ", file, ":", line, ": ", condition);
  std::abort();
}

}  // namespace oarlock
