#pragma once

#include "data/formats/csv/sniffer.h"

namespace oarlock {

// Stands in for a job, where there is none: it guesses the dialect and the columns' names from the
// shape of the first rows. A file that seems to have no header gets the columns c1, c2 and so on.
TableHints GuessNames(const Head& head);

}  // namespace oarlock
