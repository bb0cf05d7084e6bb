// The content of each section of the page. Each is bounded in size, and says what it leaves out.
#pragma once

#include "report/html.h"
#include "report/report.h"

namespace oarlock {

// In job_sections.cc: what the job has recorded.
Html ResultSection(const JobRecord& job);
Html WarningsSection(const Report& report);
Html CurvesSection(const JobRecord& job);
Html SettingsSection(const JobRecord& job);

// In drift_section.cc. Empty for a job without partitions.
Html DriftSection(const JobRecord& job);

// In measured_sections.cc: what the model does on some rows.
Html MeasuredRowsSection(const Measurement& measurement);
Html CalibrationSection(const Assessment& assessment);
Html ImportanceSection(const Assessment& assessment);
Html SlicesSection(const Assessment& assessment);

}  // namespace oarlock
