#include "data/formats/layout.h"

#include "data/formats/columns.h"
#include "data/formats/format_table.h"
#include "data/formats/text_decoder.h"
#include "proto/features.h"

namespace oarlock {
namespace {

StatusOr<const DataFormat*> FormatOf(FileStart& file, const pb::DataConfig& data, Labels labels) {
  OARLOCK_ASSIGN(const DataFormat* binary, BinaryFormat(file.input, file.path));
  if (binary != nullptr) return binary;
  OARLOCK_ASSIGN(const DataFormat* of_job, FormatNamed(data.format()));
  const FormatTraits& traits = of_job->traits();
  StatusOr<const DataFormat*> found = DetectFormat(file.input, file.path);
  // Rows that the job has described could look like anything.
  if (traits.IsTable() && (!data.columns().empty() || (!found.ok() && data.has_delimiter()))) {
    const bool is_typed = found.ok() && *found != nullptr && (*found)->traits().has_types;
    return is_typed ? *found : of_job;
  }
  OARLOCK_ASSIGN(const DataFormat* detected, std::move(found));
  if (traits.has_types) return detected != nullptr ? detected : &DefaultFormat();
  const bool stands_in = detected != nullptr && detected->StandsInFor(traits, file, data, labels);
  return stands_in ? detected : of_job;
}

class DecodedRecords final : public RecordSource {
 public:
  DecodedRecords(std::unique_ptr<RecordSource> stored, const std::string& path,
                 const Layout& layout)
      : stored_(std::move(stored)), decoder_(path, layout) {}

  StatusOr<std::optional<Record>> Next() override {
    StatusOr<std::optional<Record>> next = stored_->Next();
    if (next.ok() && *next && decoder_.Needs(**next)) {
      if (Status decoded = decoder_.Decode(**next); !decoded.ok()) next = std::move(decoded);
    }
    return next;
  }

 private:
  std::unique_ptr<RecordSource> stored_;
  TextDecoder decoder_;
};

StatusOr<Layout> FindForEvaluation(Storage& storage, const std::string& path, pb::DataConfig data) {
  StatusOr<Layout> layout = FindLayout(storage, path, data, Labels::kRequired);
  if (!data.has_weight() ||
      Message(layout.status()).find(NoColumn(data.weight())) == std::string::npos)
    return layout;
  data.clear_weight();
  OARLOCK_ASSIGN(Layout plain, FindLayout(storage, path, data, Labels::kRequired));
  if (plain.positions.empty()) return plain;
  const size_t before = InputColumns(data).size() + LabelCount(data);
  plain.positions.insert(plain.positions.begin() + static_cast<ptrdiff_t>(before), kNoCell);
  return plain;
}

}  // namespace

StatusOr<Layout> FindLayout(Storage& storage, const std::string& path, const pb::DataConfig& data,
                            Labels labels) {
  if (labels == Labels::kEvaluated) return FindForEvaluation(storage, path, data);
  OARLOCK_ASSIGN(FileStart file, FileStart::Open(storage, path));
  OARLOCK_ASSIGN(const DataFormat* format, FormatOf(file, data, labels));
  OARLOCK_ASSIGN(Layout layout, format->FindLayout(file, data, labels));
  layout.format = format;
  layout.is_text_file = format->traits().is_text;
  layout.is_direct = layout.is_direct && file.input.is_direct();
  if (layout.DecodesRecords()) {
    OARLOCK_ASSIGN(layout.encoding, EncodingOf(data.encoding()));
  }
  // A typed number's text has a point, whatever the job's other files have.
  if (format->traits().has_types) layout.decimal = Decimal::kUnknown;
  return layout;
}

StatusOr<std::unique_ptr<RecordSource>> OpenRecords(Storage& storage, const std::string& path,
                                                    const Layout& layout) {
  OARLOCK_ASSIGN(auto stored, layout.format->Open(storage, path, layout, /*first_row=*/0));
  return std::make_unique<DecodedRecords>(std::move(stored), path, layout);
}

}  // namespace oarlock
