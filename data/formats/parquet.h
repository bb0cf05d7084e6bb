// Include data/formats/parquet/parquet_file.h instead.
#pragma once

#include "data/formats/parquet/parquet_file.h"
