#include "inference/embeddings.h"

#include "base/any_storage.h"
#include "cli/model_commands.h"
#include "cli/output.h"
#include "cli/result_file.h"
#include "data/formats/unicode.h"
#include "runtime/job_result.h"

namespace oarlock {
namespace {

Status Write(const Embeddings& embeddings, const std::string& path) {
  constexpr size_t kRowsAtOnce = 4096;
  using Type = ResultColumn::Type;
  const std::vector<std::string>& ids = embeddings.ids;
  ResultColumns columns = {{"id", std::ranges::all_of(ids, IsUtf8) ? Type::kText : Type::kBytes}};
  for (size_t i = 0; i < embeddings.dim; ++i) columns.push_back({Cat("v", i)});
  OARLOCK_ASSIGN(const auto writer, OpenResults(path, columns));
  OARLOCK_TRY(ids.empty() ? CheckLosesNoRows(path, columns) : OkStatus());
  for (size_t first = 0; first < ids.size(); first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, ids.size() - first);
    ResultRows rows{std::vector<bool>(count, true)};
    rows.columns.emplace_back(ResultRows::Texts(&ids[first], &ids[first] + count));
    for (size_t i = 0; i < embeddings.dim; ++i) {
      std::vector<float> numbers(count);
      for (size_t row = 0; row < count; ++row)
        numbers[row] = embeddings.vectors[(first + row) * embeddings.dim + i];
      rows.columns.emplace_back(std::move(numbers));
    }
    OARLOCK_TRY(writer->Add(rows));
  }
  return writer->Finish();
}

}  // namespace

StatusOr<int> EmbeddingsCommand(const EmbeddingsOptions& options) {
  AnyStorage storage;
  OARLOCK_TRY(CheckFit(storage, options.dir, ModelUse::kScoring));
  OARLOCK_TRY(CheckResultPath(options.out, {options.ids_file}));
  const EmbeddingSource source{storage.Normalize(options.dir), options.feature, options.table};
  OARLOCK_ASSIGN(const Embeddings embeddings,
                 options.ids_file.empty() ? ListEmbeddings(storage, source)
                                          : LookUpEmbeddings(storage, source, options.ids_file));
  OARLOCK_TRY(Write(embeddings, options.out));
  for (const std::string& other : embeddings.raw_neighbours)
    Tell("the ids include those of ", Quote(other),
         ", as raw features share the rows of equal keys");
  if (embeddings.unseen_ids > 0) {
    Tell("wrote zeros for ", Count(embeddings.unseen_ids, "unseen id"), " among ",
         WithCommas(std::ssize(embeddings.ids)));
  }
  if (embeddings.rows_without_id > 0)
    Tell("left out ", Count(embeddings.rows_without_id, "row"), " with no stored id");
  return 0;
}

}  // namespace oarlock
