#include "launch/ssh/host_list.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "rpc/master_api.h"

namespace oarlock {
namespace {

StatusOr<Host> ParseHost(const std::vector<std::string>& words) {
  constexpr std::string_view kAddress = "address=";
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("@.:-_%[]/").find(c) != std::string_view::npos;
  };
  Host host{words[0]};
  // Neither ssh nor a ProxyCommand may take the user or the host for an option.
  if (host.destination.starts_with('-') || host.destination.find("@-") != std::string::npos ||
      !std::ranges::all_of(host.destination, is_plain))
    return Mistake(Quote(host.destination), " is no host name");
  for (const std::string& word : std::span(words).subspan(1)) {
    if (pb::Role role{}; pb::Role_Parse(absl::AsciiStrToUpper(word), &role)) {
      host.roles.insert(role);
    } else if (word.starts_with(kAddress) && word != kAddress) {
      host.address = word.substr(kAddress.size());
    } else {
      return Mistake("expected master, pserver, trainer or address=ADDRESS, not ", Quote(word));
    }
  }
  if (host.roles.empty()) host.roles = {pb::MASTER, pb::PSERVER, pb::TRAINER};
  return host;
}

}  // namespace

StatusOr<std::vector<Host>> ParseHostList(const std::string& text, const std::string& source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string lines =
      text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  std::vector<Host> hosts;
  int number = 0;
  for (const auto line : absl::StrSplit(lines, '\n')) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty()) continue;
    StatusOr<Host> host = ParseHost(words);
    OARLOCK_TRY(Annotate(host.status(), Cat(source, ":", number)));
    hosts.push_back(*std::move(host));
  }
  if (hosts.empty()) return Mistake(source, " lists no host");
  return hosts;
}

StatusOr<size_t> HostOf(const std::vector<Host>& hosts, pb::Role role, int index, int count) {
  std::vector<size_t> fit;
  for (size_t i = 0; i < hosts.size(); ++i) {
    if (hosts[i].roles.contains(role)) fit.push_back(i);
  }
  if (fit.empty()) return Mistake("no host of --hosts takes a ", RoleName(role));
  const bool share = index < count && count > std::ssize(fit);
  return fit[share ? index * fit.size() / count : index % fit.size()];
}

std::string ShellQuote(std::string_view text) {
  return Cat("'", absl::StrReplaceAll(AbslView(text), {{"'", "'\\''"}}), "'");
}

}  // namespace oarlock
