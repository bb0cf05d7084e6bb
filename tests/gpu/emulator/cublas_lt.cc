// cuBLASLt's product of column-major matrices.
#include <cblas.h>
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/random.h"
#include "tests/gpu/emulator/stream.h"
#include "tests/gpu/emulator/tf32.h"

namespace oarlock::emulator {
namespace {

constexpr cublasStatus_t kOk = CUBLAS_STATUS_SUCCESS;
constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;

// cuBLAS says kUnsupported for some broken rules too. Here those are kInvalid, or the caller would
// fall back on its own kernel and a test would not see the mistake.

struct Library {
  int gpu = 0;
};

struct Operation {
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const float* bias = nullptr;
};

struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;

  size_t bytes() const { return ((columns - 1) * leading + rows) * (type == CUDA_R_32F ? 4 : 2); }
  bool operator==(const Layout&) const = default;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};  // Of A, B, C and D.
};

// It relies on all that the heuristic was told.
struct Algorithm {
  uint64_t product_hash;
  Preference preference;
  uint64_t bias_alignment;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

struct Product {
  Operation operation;
  Layout a, b, c, d;

  bool fused() const { return operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT; }
  int64_t depth() const { return operation.transpose_a == CUBLAS_OP_N ? a.columns : a.rows; }
  // Nothing promises an algorithm for a vector, and frameworks keep those away from cuBLASLt.
  bool offered() const {
    return controls().offer_products && (controls().offer_epilogues || !fused()) &&
           std::min({d.rows, d.columns, depth()}) > 1;
  }
  uint64_t Hash() const {
    uint64_t hash = 0;
    const auto add = [&](auto... values) { ((hash = Mix64(hash + values + 1)), ...); };
    add(operation.compute, operation.transpose_a, operation.transpose_b, operation.epilogue);
    for (const Layout& one : {a, b, c, d}) add(one.type, one.rows, one.columns, one.leading);
    return hash;
  }
};

cublasStatus_t Describe(void* library, void* operation, std::array<void*, 4> layouts, Product& p) {
  OARLOCK_REQUIRE(Find<Library>(library), CUBLAS_STATUS_NOT_INITIALIZED, "the handle must exist");
  OARLOCK_REQUIRE(Find<Library>(library)->gpu == CurrentGpu(), kInvalid,
                  "the handle must be of the current device");
  OARLOCK_REQUIRE(Find<Operation>(operation) && std::ranges::all_of(layouts, Find<Layout>),
                  kInvalid, "the descriptor and all four layouts must exist");
  const auto layout = [&](int index) { return *Find<Layout>(layouts[index]); };
  p = {*Find<Operation>(operation), layout(0), layout(1), layout(2), layout(3)};
  for (const Layout& one : {p.a, p.b, p.c, p.d}) {
    OARLOCK_REQUIRE(one.rows > 0 && one.columns > 0, kInvalid, "a matrix must not be empty");
    OARLOCK_REQUIRE(one.leading >= one.rows, kInvalid, "a leading dimension must cover the rows");
    OARLOCK_REQUIRE(std::max(one.leading, one.columns) <= INT32_MAX, kUnsupported,
                    "a dimension must fit in 32 bits");
  }
  const bool plain_b = p.operation.transpose_b == CUBLAS_OP_N;
  OARLOCK_REQUIRE(p.d.rows == (p.operation.transpose_a == CUBLAS_OP_N ? p.a.rows : p.a.columns) &&
                      p.d.columns == (plain_b ? p.b.columns : p.b.rows) &&
                      p.depth() == (plain_b ? p.b.rows : p.b.columns) && p.c.rows == p.d.rows &&
                      p.c.columns == p.d.columns,
                  kInvalid, "op(A) must be m x k, op(B) k x n, and C and D m x n");
  const bool bf16 = p.a.type == CUDA_R_16BF && p.operation.compute == CUBLAS_COMPUTE_32F;
  OARLOCK_REQUIRE((bf16 || p.a.type == CUDA_R_32F) && p.b.type == p.a.type &&
                      p.c.type == CUDA_R_32F && p.d.type == CUDA_R_32F,
                  kInvalid, "all must be fp32, but for bf16 A and B with CUBLAS_COMPUTE_32F");
  return kOk;
}

Algorithm Choose(const Product& product, Preference preference) {
  preference.workspace_bytes = std::min<uint64_t>(preference.workspace_bytes, 1024);
  uint64_t bias_alignment = 16;  // The widest load.
  while (!Aligned(product.operation.bias, bias_alignment)) bias_alignment /= 2;
  return {product.Hash(), preference, std::max<uint64_t>(bias_alignment, sizeof(float))};
}

// The matrix as the arithmetic sees it, with no gaps between columns.
std::vector<float> Load(const void* data, const Layout& layout, cublasComputeType_t compute) {
  std::vector<float> packed(layout.rows * layout.columns);
  for (int64_t column = 0; column < layout.columns; ++column) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      const int64_t at = column * layout.leading + row;
      const float value =
          layout.type == CUDA_R_32F
              ? static_cast<const float*>(data)[at]
              : std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(data)[at]} << 16);
      packed[column * layout.rows + row] =
          compute == CUBLAS_COMPUTE_32F ? value : RoundToTf32(value);
    }
  }
  return packed;
}

void Multiply(const Product& p, float alpha, const void* a, const void* b, float beta,
              const float* c, float* d) {
  const Operation& operation = p.operation;
  const auto op = [](int32_t code) { return code == CUBLAS_OP_N ? CblasNoTrans : CblasTrans; };
  std::vector<float> sums(p.d.rows * p.d.columns);
  cblas_sgemm(CblasColMajor, op(operation.transpose_a), op(operation.transpose_b), p.d.rows,
              p.d.columns, p.depth(), alpha, Load(a, p.a, operation.compute).data(), p.a.rows,
              Load(b, p.b, operation.compute).data(), p.b.rows, 0, sums.data(), p.d.rows);
  for (int64_t column = 0; column < p.d.columns; ++column) {
    for (int64_t row = 0; row < p.d.rows; ++row) {
      float value = sums[column * p.d.rows + row];
      if (beta != 0) value += beta * c[column * p.c.leading + row];
      if (p.fused()) value += operation.bias[row];
      // The header defines it as max(x, 0), and a GPU's max drops a NaN.
      if (operation.epilogue == CUBLASLT_EPILOGUE_RELU_BIAS) value = std::fmax(value, 0.0F);
      d[column * p.d.leading + row] = value;
    }
  }
}

template <typename T, typename Valid>
cublasStatus_t Set(T& field, const void* buffer, size_t bytes, Valid valid) {
  OARLOCK_REQUIRE(buffer && bytes == sizeof(T), kInvalid, "the size must be the attribute's");
  T value;
  std::memcpy(static_cast<void*>(&value), buffer, sizeof(T));
  OARLOCK_REQUIRE(valid(value), kInvalid, "the value must be valid, and one that is emulated");
  field = value;
  return kOk;
}

constexpr auto kAny = [](auto) { return true; };

cublasStatus_t Created(bool done) {
  OARLOCK_REQUIRE(done, kInvalid, "the result must not be null");
  return kOk;
}

cublasStatus_t Destroyed(bool done) {
  OARLOCK_REQUIRE(done, kInvalid, "the object must exist");
  return kOk;
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const Call call;
  if (controls().gpus == 0) return CUBLAS_STATUS_NOT_INITIALIZED;
  return Created(Create(handle, Library{CurrentGpu()}));
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  Call call;
  OARLOCK_REQUIRE(Find<Library>(handle), CUBLAS_STATUS_NOT_INITIALIZED, "the handle must exist");
  ++controls().host_waits;
  Drain(Find<Library>(handle)->gpu, call);  // It is documented to synchronize the device.
  return Destroyed(Destroy<Library>(handle));
}

const char* cublasLtGetStatusString(cublasStatus_t status) {
  switch (status) {
    case kOk:
      return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "the library was not initialized";
    case kInvalid:
      return "an unsupported value or parameter was passed to the function";
    case kUnsupported:
      return "the requested functionality is not supported";
    case CUBLAS_STATUS_INTERNAL_ERROR:
      return "an internal operation failed";
    default:
      return "<unknown>";
  }
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  const Call call;
  OARLOCK_REQUIRE((compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32) &&
                      scale == CUDA_R_32F,
                  kUnsupported, "only fp32 and tf32 arithmetic with fp32 scales is emulated");
  return Created(Create(handle, Operation{compute}));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  const Call call;
  return Destroyed(Destroy<Operation>(handle));
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* buffer, size_t bytes) {
  const Call call;
  auto* operation = Find<Operation>(handle);
  OARLOCK_REQUIRE(operation, kInvalid, "the descriptor must exist");
  const auto is_op = [](int32_t op) { return op >= CUBLAS_OP_N && op <= CUBLAS_OP_C; };
  const auto is_epilogue = [](uint32_t epilogue) {
    return epilogue == CUBLASLT_EPILOGUE_DEFAULT || epilogue == CUBLASLT_EPILOGUE_BIAS ||
           epilogue == CUBLASLT_EPILOGUE_RELU_BIAS;
  };
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return Set(operation->transpose_a, buffer, bytes, is_op);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return Set(operation->transpose_b, buffer, bytes, is_op);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return Set(operation->epilogue, buffer, bytes, is_epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return Set(operation->bias, buffer, bytes, kAny);
    default:
      Complain("the attribute is not emulated");
      return kUnsupported;
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const Call call;
  return Created(Create(
      handle, Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading}));
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  const Call call;
  return Destroyed(Destroy<Layout>(handle));
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  const Call call;
  return Created(Create<Preference>(handle));
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  const Call call;
  return Destroyed(Destroy<Preference>(handle));
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* buffer, size_t bytes) {
  const Call call;
  auto* preference = Find<Preference>(handle);
  OARLOCK_REQUIRE(preference, kInvalid, "the preference must exist");
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return Set(preference->workspace_bytes, buffer, bytes, kAny);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return Set(preference->reductions, buffer, bytes,
                 [](uint32_t mask) { return mask <= CUBLASLT_REDUCTION_SCHEME_MASK; });
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return Set(preference->alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES],
                 buffer, bytes, std::has_single_bit<uint32_t>);
    default:
      Complain("the attribute is not emulated");
      return kUnsupported;
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* returned) {
  const Call call;
  Product product{};
  OARLOCK_PASS_ON(Describe(handle, operation, {a, b, c, d}, product));
  OARLOCK_REQUIRE(Find<Preference>(preference) && requested > 0 && results && returned, kInvalid,
                  "there must be a preference, and room for a result");
  *returned = 0;
  if (controls().break_heuristic) return CUBLAS_STATUS_INTERNAL_ERROR;
  if (!product.offered()) {
    // A caller must be ready for all three ways of finding nothing.
    const uint64_t way = product.Hash() % 3;
    results[0] = {.state = way == 0 ? kUnsupported : kOk};
    *returned = way == 0 ? 1 : 0;
    return way == 1 ? kUnsupported : kOk;
  }
  const Algorithm algorithm = Choose(product, *Find<Preference>(preference));
  results[0] = {.workspaceSize = algorithm.preference.workspace_bytes, .state = kOk};
  std::memcpy(results[0].algo.data, &algorithm, sizeof(algorithm));
  *returned = 1;
  return kOk;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const Call call;
  Product p{};
  OARLOCK_PASS_ON(Describe(handle, operation, {a_layout, b_layout, c_layout, d_layout}, p));
  OARLOCK_REQUIRE(alpha && beta, kInvalid, "alpha and beta must not be null");
  OARLOCK_REQUIRE(p.offered(), kInvalid, "the heuristic must have found an algorithm");
  if (!controls().run_products) return kUnsupported;
  Algorithm algorithm = Choose(p, {});
  if (chosen != nullptr) std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof(algorithm));
  OARLOCK_REQUIRE(algorithm.product_hash == p.Hash(), kInvalid,
                  "the algorithm must be one that the heuristic gave for this product");
  const auto& [needed_bytes, reductions, alignments] = algorithm.preference;
  OARLOCK_REQUIRE(Aligned(a, alignments[0]) && Aligned(b, alignments[1]) &&
                      Aligned(c, alignments[2]) && Aligned(d, alignments[3]),
                  kInvalid, "a matrix must be as aligned as the heuristic was told");
  OARLOCK_REQUIRE(!p.fused() || Aligned(p.operation.bias, algorithm.bias_alignment), kInvalid,
                  "the bias must be as aligned as the one that the heuristic saw");
  OARLOCK_REQUIRE(workspace_bytes >= needed_bytes && Aligned(workspace, 256), kInvalid,
                  "the workspace must be large enough, and aligned to 256 bytes");
  OARLOCK_REQUIRE(c != d || p.c == p.d, kInvalid, "in place, C and D must have the same layout");
  const float scale = *static_cast<const float*>(alpha) *
                      (1 + static_cast<float>(controls().product_error_percent) / 100);
  const float keep = *static_cast<const float*>(beta);
  const std::vector<Operand> operands = {
      {a, p.a.bytes()},
      {b, p.b.bytes()},
      {c, keep == 0 ? 0 : p.c.bytes()},
      {d, p.d.bytes(), true, keep == 0 ? nullptr : c},
      {p.operation.bias, p.fused() ? p.d.rows * sizeof(float) : 0},
      {workspace, workspace_bytes, true}};
  const auto multiply = [=, scratch_bytes = needed_bytes] {
    Poison(workspace, scratch_bytes);
    Multiply(p, scale, a, b, keep, static_cast<const float*>(c), static_cast<float*>(d));
  };
  if (!Launch(stream, operands, multiply)) return kInvalid;
  if (p.fused()) ++controls().fused_products;
  return kOk;
}

}  // extern "C"
}  // namespace oarlock::emulator
