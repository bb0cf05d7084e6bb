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
// As in `rating` and `price`: what a regression would predict.
bool IsNamedAsTarget(std::string_view column);
// As in `class` and `digit`.
bool IsNamedAsClass(std::string_view column);
bool IsNamedAsTime(std::string_view column);
// Its time is that of something else than the row's own event, as in `birth_date`.
bool IsNamedAsOtherTime(std::string_view column);
bool IsNamedAsVersion(std::string_view column);
bool IsNamedAsHistory(std::string_view column);
bool IsNamedAsUser(std::string_view column);
// Other than "id".
bool ShareAWord(std::string_view column, std::string_view other);
bool IsNamedForEvaluation(std::string_view path);

// A name or value from a file, in the spelling that a job file gives it.
std::string InUtf8(std::string_view text);

}  // namespace oarlock
