// Include data/formats/format_table.h instead.
#pragma once

#include "data/formats/syntax.h"
