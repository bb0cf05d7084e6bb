// A sparse feature's vectors, under their ids.
#pragma once

#include <string>
#include <vector>

#include "base/storage.h"

namespace oarlock {

struct EmbeddingSource {
  std::string dir;  // A job's folder, or an export.
  std::string feature;
  std::string table;  // Needed only if the program looks the feature up in several.
};

struct Embeddings {
  std::vector<std::string> ids;
  size_t dim = 0;
  std::vector<float> vectors;  // One for each id.
  int64_t unseen_ids = 0;      // Their vectors are zeros.
  int64_t rows_without_id = 0;
  // Other raw features of the table. A row that they made is this feature's too.
  std::vector<std::string> raw_neighbours;
};

// For each line of `ids_file`, in its order.
StatusOr<Embeddings> LookUpEmbeddings(Storage& storage, const EmbeddingSource& source,
                                      const std::string& ids_file);

// Every row whose id is known, from a job's folder. Numbers come in rising order, and texts in that
// of their bytes. It holds no other feature's rows.
StatusOr<Embeddings> ListEmbeddings(Storage& storage, const EmbeddingSource& source);

}  // namespace oarlock
