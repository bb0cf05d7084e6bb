// Include data/formats/pair_parser.h instead.
#pragma once

#include "data/formats/pair_parser.h"
