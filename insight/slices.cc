#include "insight/slices.h"

#include <map>
#include <set>

#include <absl/functional/function_ref.h>

#include "data/features/key_encoder.h"
#include "data/formats/columns.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// None if the column has more than `most_values`.
std::optional<Slicing> SliceBy(const RowSample& sample, const std::vector<bool>& are_good,
                               const std::string& column, size_t most_values,
                               absl::FunctionRef<int(const KeptLayout&)> cell_in) {
  Slicing slicing{column};
  std::map<std::string, uint16_t, std::less<>> slices;
  KeyEncoder spelling = KeyEncoder::OfDecoded(sample.data);
  std::vector<std::string> texts;
  auto is_good = are_good.begin();
  for (const SampledFile& file : sample.files) {
    if (file.records.empty()) continue;
    KeptCells cells(sample.data, {file.layout.layout, {cell_in(file.layout)}}, {column});
    for (const SampledRecord& record : file.records) {
      if (!*is_good++) continue;
      texts.clear();
      cells.Append(record.text, {&texts, 1});
      const std::string_view value = spelling.Canonical(texts[0]).value_or(texts[0]);
      auto slice = slices.find(value);
      if (slice == slices.end()) {
        if (slices.size() == most_values) return std::nullopt;
        slice = slices.emplace(value, slices.size()).first;
        slicing.values.emplace_back(value);
      }
      slicing.slice_of_row.push_back(slice->second);
    }
  }
  return slicing;
}

std::set<std::string> OwnColumnsOfOneValue(const pb::DataConfig& data) {
  std::set<std::string> names;
  const std::vector<InputColumn> columns = InputColumns(data);
  for (const InputColumn& column : columns) names.insert(*column.name);
  for (const InputColumn& column : columns) {
    if (*column.split() != '\0' || (column.sparse != nullptr && column.sparse->weighted()))
      names.erase(*column.name);
  }
  return names;
}

}  // namespace

StatusOr<std::vector<Slicing>> SliceByKept(const RowSample& sample, const EncodedRows& rows,
                                           const std::vector<std::string>& kept) {
  constexpr int64_t kMostSlices = 1000;
  std::vector<Slicing> slicings;
  for (size_t i = 0; i < kept.size(); ++i) {
    std::optional<Slicing> slicing = SliceBy(sample, rows.AreGood(), kept[i], kMostSlices,
                                             [&](const KeptLayout& file) { return file.cells[i]; });
    if (!slicing) {
      return Mistake("--by: column ", Quote(kept[i]), " has more than ",
                     Count(kMostSlices, "value"),
                     "; slice by a column with fewer, such as a country or a day");
    }
    slicings.push_back(*std::move(slicing));
  }
  return slicings;
}

std::vector<Slicing> ChooseSlicings(const RowSample& sample, const EncodedRows& rows,
                                    const std::vector<std::string>& columns, size_t most) {
  constexpr size_t kFewValues = 12;
  // Each try may read the whole sample.
  constexpr int kMostTries = 100;
  const std::set<std::string> eligible = OwnColumnsOfOneValue(sample.data);
  const std::vector<bool> are_good = rows.AreGood();
  std::vector<Slicing> slicings;
  int tries = 0;
  for (const std::string& column : columns) {
    if (!eligible.contains(column)) continue;
    if (slicings.size() == most || ++tries > kMostTries) break;
    const auto cell_in = [&](const KeptLayout& file) {
      return CellsOfWanted(sample.data, file.layout).at(column);
    };
    std::optional<Slicing> slicing = SliceBy(sample, are_good, column, kFewValues, cell_in);
    if (slicing && slicing->values.size() > 1) slicings.push_back(*std::move(slicing));
  }
  return slicings;
}

}  // namespace oarlock
