#include "data/results/parquet_writer.h"

#include "base/module.h"

namespace oarlock {

StatusOr<std::unique_ptr<ResultWriter>> WriteParquet(std::unique_ptr<FileWriter> file,
                                                     const ResultColumns& columns) {
  constexpr Module kModule = {"Parquet writer", "liboarlock_parquet.so", "OARLOCK_PARQUET_MODULE",
                              "OarlockParquetWriter"};
  OARLOCK_ASSIGN(const ParquetCreator create, kModule.Load<ParquetCreator>());
  return create(std::move(file), columns);
}

}  // namespace oarlock
