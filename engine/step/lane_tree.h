// The order of a step's sums is part of the plan, which pservers and the master share.
#pragma once

#include "engine/plan/lane_tree.h"
