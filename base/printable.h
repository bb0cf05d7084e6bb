#pragma once

#include <string>
#include <string_view>

namespace oarlock {

// `text` with \xNN for each byte that could steer a terminal. Unlike Escape, it keeps backslashes,
// tabs and line feeds, so it suits whole messages, parts of which may be escaped already. It also
// keeps the joiners and the narrow space that ordinary writing needs.
std::string Printable(std::string_view text);

}  // namespace oarlock
