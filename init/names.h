// What the English words in the name of a column or file suggest.
#pragma once

#include <string>
#include <string_view>

namespace oarlock {

bool IsNamedAsLabel(std::string_view column);
// Its whole numbers stand for things, as in `user` and `zip_code`.
bool IsNamedAsIdentifier(std::string_view column);
// Its numbers measure something, as in `user_age` and `num_clicks`.
bool IsNamedAsQuantity(std::string_view column);
bool IsNamedForEvaluation(std::string_view path);

// A name or value from a file, in the spelling that a job file gives it.
std::string InUtf8(std::string_view text);

}  // namespace oarlock
