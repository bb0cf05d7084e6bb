#include "data/formats/parquet/parquet_file.h"

#include "base/module.h"
#include "data/formats/parquet/module.h"

namespace oarlock {

StatusOr<std::unique_ptr<ParquetFile>> ParquetFile::Open(Storage& storage,
                                                         const std::string& path) {
  constexpr Module kModule = {"Parquet reader", "liboarlock_parquet.so", "OARLOCK_PARQUET_MODULE",
                              "OarlockParquetModule"};
  static const StatusOr<ParquetOpener> open = kModule.Load<ParquetOpener>();
  if (!open.ok()) return Mistake(path, " is Parquet, but ", Message(open.status()), ".");
  return (*open)(storage, path);
}

}  // namespace oarlock
