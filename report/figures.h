#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "report/html.h"

namespace oarlock {

// One large figure, with a remark below it that may be empty.
Html Tile(const std::string& title, const std::string& value, const std::string& remark = "");
Html Tiles(const Html& tiles);

// The metrics that are worth showing of one label's figures, as summary.json has those.
std::vector<std::string> ShownMetrics(const nlohmann::ordered_json& figures);

// An evaluation as summary.json has it: tiles, or for several labels, a table.
Html EvaluationFigures(const nlohmann::ordered_json& evaluation);

}  // namespace oarlock
