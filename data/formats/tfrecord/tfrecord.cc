#include "data/formats/tfrecord/tfrecord.h"

#include "data/formats/number_text.h"
#include "data/formats/pair_format.h"
#include "data/formats/tfrecord/frames.h"
#include "proto/example.pb.h"

namespace oarlock {
namespace {

class ExampleParser final : public PairParser {
 public:
  std::string Parse(std::string_view record, Visit visit) override {
    features_->Clear();
    // Unlike parsing, merging keeps the features' messages.
    if (!example_.MergeFromString(bytes_.assign(record))) return "the record is no tf.Example";
    example_.GetReflection()->MutableUnknownFields(&example_)->Clear();
    NumberBuffer buffer;
    for (const pb::TfExample::Feature& feature : features_->feature()) {
      const pb::TfExample::Values& values = feature.values();
      for (const std::string& text : values.texts().value()) visit(feature.name(), text);
      for (const float number : values.floats().value())
        visit(feature.name(), NumberText(number, buffer));
      for (const int64_t number : values.integers().value())
        visit(feature.name(), NumberText(number, buffer));
    }
    return {};
  }

 private:
  pb::TfExample example_;
  pb::TfExample::Features* features_ = example_.mutable_features();
  std::string bytes_;
};

class TfRecord final : public PairFormat {
 public:
  TfRecord() : PairFormat({.name = "tfrecord", .is_text = false, .has_types = true}) {}

  bool HasMagic(std::string_view start) const override { return StartsTfRecord(start); }

  StatusOr<std::unique_ptr<RecordSource>> Open(Storage& storage, const std::string& path,
                                               const Layout& /*layout*/,
                                               int64_t /*first_row*/) const override {
    OARLOCK_ASSIGN(Input input, Input::Open(storage, path));
    return ReadTfRecords(std::move(input), path);
  }

  void CutRecords(std::string_view bytes, const Layout& /*layout*/, int64_t first_line,
                  std::vector<Record>& records) const override {
    while (const std::optional<std::string_view> record = TakeTfRecord(bytes)) {
      records.push_back({*record, first_line++});
    }
  }

  std::unique_ptr<PairParser> NewPairParser() const override {
    return std::make_unique<ExampleParser>();
  }

 private:
  StatusOr<Layout> FindRecords(FileStart& /*file*/, Layout layout) const override { return layout; }
};

}  // namespace

const DataFormat& TfRecordFormat() {
  static const auto* const format = new TfRecord;
  return *format;
}

}  // namespace oarlock
