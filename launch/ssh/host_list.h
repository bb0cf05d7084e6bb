#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/status.h"
#include "proto/master.pb.h"

namespace oarlock {

struct Host {
  std::string destination;  // As ssh takes it.
  std::string address;      // That the roles listen on. Empty: the one that ssh reaches.
  std::set<pb::Role> roles;
};

// A line is "[USER@]HOST [ROLE]... [address=ADDRESS]". With no role, a host takes any.
StatusOr<std::vector<Host>> ParseHostList(const std::string& text, const std::string& source);

// The position of the host of process `index`, in a job that began with `count` of that role.
// Neighbours share a host, and so take its GPUs in turn. Processes that scaling adds go round.
StatusOr<size_t> HostOf(const std::vector<Host>& hosts, pb::Role role, int index, int count);

// One word for a POSIX shell.
std::string ShellQuote(std::string_view text);

}  // namespace oarlock
