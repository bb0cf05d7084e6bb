#include "cli/print_values.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "checkpoint/store.h"
#include "checkpoint/stored_rows.h"
#include "cli/output.h"
#include "data/features/keys.h"
#include "data/results/cell_escape.h"
#include "framework/placement.h"
#include "kernels/registry.h"
#include "proto/features.h"

namespace oarlock {
namespace {

std::string Numbers(std::span<const float> values) {
  return absl::StrJoin(values, " ", [](std::string* text, float value) {
    absl::StrAppendFormat(text, "%.9g", value);
  });
}

using DenseParts = std::vector<std::pair<const pb::Part*, PartReader>>;

Status PrintDense(DenseParts& parts, const pb::Manifest& manifest) {
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(manifest.model().main()));
  std::map<std::string, size_t> weights;
  for (const DensePlacement& dense : placement.dense) weights[dense.name] = Product(dense.shape);
  for (auto& [part, reader] : parts) {
    for (const pb::Section& section : part->dense()) {
      OARLOCK_TRY(reader.Read(section, [&](std::string_view record) {
        const std::span values(reinterpret_cast<const float*>(record.data()),
                               record.size() / sizeof(float));
        const size_t count = std::min(weights[section.variable()], values.size());
        return Print(EscapeUnquotedCell(section.variable()), "\t\t\t", Numbers(values.first(count)),
                     "\t", Numbers(values.subspan(count)), "\n");
      }));
    }
  }
  return OkStatus();
}

Status PrintRows(StoredRows& stored, const std::string& name, const pb::Manifest& manifest) {
  constexpr size_t kBufferBytes = size_t{1} << 20;
  std::map<uint32_t, std::string> features;
  for (const auto& column : manifest.job().data().sparse())
    features[FeatureId(KeySpaceOf(column))] = EscapeUnquotedCell(KeySpaceOf(column));
  const RowLayout& layout = stored.layouts().at(name);
  std::vector<float> weights(layout.width());
  const std::string table = EscapeUnquotedCell(name);
  std::string lines;
  OARLOCK_TRY(stored.ForEach(name, [&](const char* record) {
    layout.ReadWeights(record, 1, weights.data());
    lines += Cat(table, "\t", features[RowRecord::Feature(record)], "\t", RowRecord::Key(record),
                 "\t", Numbers(weights), "\t", Numbers(layout.State(record)));
    if (layout.tracks_use()) {
      const RowUse use = layout.Use(record);
      lines += Cat("\t", use.steps, "\t", use.IdleSteps(LifetimeSteps(manifest)));
    }
    lines += '\n';
    return lines.size() < kBufferBytes ? OkStatus() : Print(std::exchange(lines, {}));
  }));
  return Print(lines);
}

}  // namespace

Status PrintValues(Storage& storage, const std::string& checkpoint_dir,
                   const pb::Manifest& manifest) {
  OARLOCK_ASSIGN(StoredRows stored, StoredRows::Open(storage, checkpoint_dir, manifest));
  // Every part is open before the first line, as a running job may remove them meanwhile.
  DenseParts dense;
  for (const pb::Part& part : manifest.parts()) {
    if (part.dense().empty()) continue;
    OARLOCK_ASSIGN(PartReader reader, PartReader::Open(storage, checkpoint_dir, part));
    dense.emplace_back(&part, std::move(reader));
  }
  Status printed;
  for (const auto& [name, layout] : stored.layouts()) {
    if (printed.ok()) printed = PrintRows(stored, name, manifest);
  }
  if (printed.ok()) printed = PrintDense(dense, manifest);
  // Lines are out by now, so the caller must not take this for a cause to start again.
  return printed.ok() ? printed : absl::InternalError(printed.message());
}

}  // namespace oarlock
