#include "proto/features.h"

namespace oarlock {
namespace {

bool SetsFieldAbove(const google::protobuf::Message& message, int number) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return !fields.empty() && fields.back()->number() > number;
}

}  // namespace

int64_t ShardRows(const pb::DataConfig& data, int64_t file_rows) {
  const int64_t usual = data.has_shard_rows() ? data.shard_rows() : 4096;
  int64_t rows = 16;
  while (rows < usual && file_rows > rows * 1024) rows *= 2;
  while (rows < 65536 && file_rows > rows * 65536) rows *= 2;
  return rows;
}

pb::DataConfig RecipeOf(pb::DataConfig data) {
  data.clear_train();
  data.clear_eval();
  data.clear_order();
  data.clear_survey_rows();
  data.clear_exclude();
  data.clear_accept();
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    feature.clear_keep_ids();
    feature.clear_init_from();
  }
  return data;
}

int RecipeVersion(const pb::DataConfig& data) {
  pb::DataConfig rest = data;
  rest.clear_shard_rows();
  if (rest.encoding() == "auto") rest.clear_encoding();
  bool is_later = SetsFieldAbove(rest, pb::DataConfig::kQuotingFieldNumber) ||
                  (data.has_format() && data.format() != "csv" && data.format() != "criteo");
  for (const pb::DenseColumn& column : data.dense())
    is_later |= SetsFieldAbove(column, pb::DenseColumn::kNameFieldNumber);
  for (const pb::SparseColumn& column : data.sparse())
    is_later |= SetsFieldAbove(column, pb::SparseColumn::kRawFieldNumber);
  return is_later ? 1 : 0;
}

int JobVersion(const pb::Job& job) {
  if (SetsFieldAbove(job.tables(), 0)) return 2;
  bool is_later = SetsFieldAbove(job.schedule(), 0) || SetsFieldAbove(job.evaluation(), 0) ||
                  job.model().has_dropout() || job.model().has_input_dropout() ||
                  job.model().batch_norm() ||
                  SetsFieldAbove(job.train(), pb::TrainConfig::kTraceFieldNumber);
  for (const pb::OptimizerConfig& config : {job.optimizer().dense(), job.optimizer().sparse()}) {
    is_later |= SetsFieldAbove(config, pb::OptimizerConfig::kL2FieldNumber) ||
                (config.has_l2() && config.type() != "ftrl");
  }
  return is_later ? 1 : RecipeVersion(job.data());
}

}  // namespace oarlock
