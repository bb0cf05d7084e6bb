#include "proto/features.h"

namespace oarlock {
namespace {

bool SetsFieldAbove(const google::protobuf::Message& message, int number) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return !fields.empty() && fields.back()->number() > number;
}

}  // namespace

int RecipeVersion(const pb::DataConfig& data) {
  pb::DataConfig rest = data;
  if (rest.encoding() == "auto") rest.clear_encoding();
  bool is_later = SetsFieldAbove(rest, pb::DataConfig::kQuotingFieldNumber) ||
                  (data.has_format() && data.format() != "csv" && data.format() != "criteo");
  for (const pb::DenseColumn& column : data.dense())
    is_later |= SetsFieldAbove(column, pb::DenseColumn::kNameFieldNumber);
  for (const pb::SparseColumn& column : data.sparse())
    is_later |= SetsFieldAbove(column, pb::SparseColumn::kRawFieldNumber);
  return is_later ? 1 : 0;
}

}  // namespace oarlock
