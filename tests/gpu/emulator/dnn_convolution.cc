// cuDNN's convolution and its two gradients.
#include <algorithm>
#include <array>

#include "tests/gpu/emulator/dnn.h"
#include "tests/gpu/emulator/tf32.h"

namespace oarlock::emulator {
namespace {

struct Filter : Tensor {};

struct Axis {
  int64_t padding = 0, stride = 0, dilation = 0;

  int64_t Outputs(int64_t inputs, int64_t taps) const {
    const int64_t room = inputs + 2 * padding - ((taps - 1) * dilation + 1);
    return room < 0 ? 0 : 1 + room / stride;
  }
  int64_t Input(int64_t output, int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }
};

struct Convolution {
  Axis rows, columns;
  bool flipped = false;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

// The tensor that a routine computes from the other two.
enum Role : uint8_t { kX, kW, kY };

struct Offer {
  int algorithm;
  cudnnMathType_t math;
  size_t workspace_bytes = 0;
  cudnnStatus_t listed = kDnnOk;
  cudnnDeterminism_t determinism = CUDNN_DETERMINISTIC;
  bool runs = true;  // cuDNN may refuse what its heuristic listed and measured.
};

constexpr cudnnMathType_t kFma = CUDNN_FMA_MATH;
constexpr cudnnMathType_t kDefault = CUDNN_DEFAULT_MATH;
constexpr cudnnMathType_t kTensorOp = CUDNN_TENSOR_OP_MATH;
constexpr cudnnMathType_t kFp16 = CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;

// By role, the best first, whatever the descriptor's math type. No forward algorithm is documented
// as non-deterministic. The gradient of x has none that is listed as exact and runs.
constexpr std::array<std::array<Offer, 5>, 3> kOffers = {{
    {{{CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, kFma, 0, kDnnOk, CUDNN_NON_DETERMINISTIC},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, kFma, 0, kNotSupported},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, kFma, 512, kDnnOk, CUDNN_DETERMINISTIC, false},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED, kTensorOp, 4096},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, kDefault, 2048}}},
    {{{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, kFma, 0, kDnnOk, CUDNN_NON_DETERMINISTIC},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, kFma, 0, kNotSupported},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED, kFp16, 512},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, kTensorOp, 4096},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, kFma, 3072}}},
    {{{CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, kFma, 0, kNotSupported},
      {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, kFma, 512, kDnnOk, CUDNN_DETERMINISTIC, false},
      {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, kTensorOp, 4096},
      {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, kFma, 1024},
      {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, kFma}}},
}};

struct Request {
  Role result;
  cudnnHandle_t handle;
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnConvolutionDescriptor_t convolution;
  cudnnTensorDescriptor_t y;
};

struct Problem {
  std::array<Tensor, 3> shapes;  // By role.
  Convolution convolution;
};

cudnnStatus_t Describe(const Request& request, Problem& problem) {
  auto& [x, w, y] = problem.shapes;
  OARLOCK_PASS_ON(CheckHandle(request.handle));
  OARLOCK_PASS_ON(GetShape({request.x}, x));
  OARLOCK_PASS_ON(GetShape({request.y}, y));
  const auto* filter = Find<Filter>(request.w);
  const auto* convolution = Find<Convolution>(request.convolution);
  OARLOCK_REQUIRE(filter && filter->n > 0 && convolution && convolution->rows.stride > 0, kBadParam,
                  "the filter and convolution descriptors must be set");
  w = *filter;
  problem.convolution = *convolution;
  OARLOCK_REQUIRE(x.c == w.c * convolution->groups && w.n % convolution->groups == 0, kBadParam,
                  "a filter must span one group's inputs, and the groups must divide the filters");
  const Tensor expected = {x.n, w.n, convolution->rows.Outputs(x.h, w.h),
                           convolution->columns.Outputs(x.w, w.w)};
  OARLOCK_REQUIRE(y == expected, kBadParam, "the output must have the convolution's shape");
  return kDnnOk;
}

// An algorithm runs with the math type that it was listed with. The default one includes exact
// kernels.
cudnnStatus_t Look(const Request& request, int algorithm, Problem& problem, Offer& offer) {
  OARLOCK_PASS_ON(Describe(request, problem));
  const cudnnMathType_t math = problem.convolution.math;
  for (const Offer& listed : kOffers[request.result]) {
    if (listed.algorithm != algorithm || listed.listed != kDnnOk) continue;
    if (listed.math != math && (listed.math != kDefault || math != kFma)) continue;
    offer = listed;
    return kDnnOk;
  }
  return kNotSupported;
}

template <typename Result>
cudnnStatus_t List(const Request& request, int requested, int* returned, Result* results) {
  Problem problem;
  OARLOCK_PASS_ON(Describe(request, problem));
  OARLOCK_REQUIRE(requested > 0 && returned && results, kBadParam, "a result must have room");
  *returned = std::min<int>(requested, kOffers[request.result].size());
  for (int index = 0; index < *returned; ++index) {
    const Offer& offer = kOffers[request.result][index];
    results[index] = {static_cast<decltype(Result::algo)>(offer.algorithm),
                      offer.listed,
                      -1,
                      offer.workspace_bytes,
                      offer.determinism,
                      offer.math};
  }
  return kDnnOk;
}

cudnnStatus_t Measure(const Request& request, int algorithm, size_t* bytes) {
  Problem problem;
  Offer offer{};
  OARLOCK_PASS_ON(Look(request, algorithm, problem, offer));
  OARLOCK_REQUIRE(bytes, kBadParam, "the result must not be null");
  *bytes = offer.workspace_bytes;
  return kDnnOk;
}

// Calls visit(x index, w index, y index) for each product in the convolution.
template <typename Visit>
void ForEachProduct(const Problem& problem, Visit visit) {
  const auto& [x, w, y] = problem.shapes;
  const Convolution& convolution = problem.convolution;
  for (int64_t tap = 0; tap < w.size(); ++tap) {
    const int64_t filter = tap / (w.c * w.h * w.w);
    const int64_t channel = filter / (w.n / convolution.groups) * w.c + tap / (w.h * w.w) % w.c;
    const int64_t r = convolution.flipped ? w.h - 1 - tap / w.w % w.h : tap / w.w % w.h;
    const int64_t s = convolution.flipped ? w.w - 1 - tap % w.w : tap % w.w;
    for (int64_t image = 0; image < y.n; ++image) {
      for (int64_t p = 0; p < y.h; ++p) {
        const int64_t row = convolution.rows.Input(p, r);
        if (row < 0 || row >= x.h) continue;
        for (int64_t q = 0; q < y.w; ++q) {
          const int64_t column = convolution.columns.Input(q, s);
          if (column < 0 || column >= x.w) continue;
          visit(x.At(image, channel, row, column), tap, y.At(image, filter, p, q));
        }
      }
    }
  }
}

std::vector<double> Convolve(const Problem& problem, Role result, std::array<const void*, 3> data) {
  std::array<std::vector<double>, 3> values;
  // Even CUDNN_DEFAULT_MATH permits tf32.
  const bool exact = problem.convolution.math == CUDNN_FMA_MATH;
  for (const Role role : {kX, kW, kY}) {
    values[role].resize(problem.shapes[role].size());
    for (size_t at = 0; role != result && at < values[role].size(); ++at) {
      values[role][at] = exact ? Read(data[role], at) : RoundToTf32(Read(data[role], at));
    }
  }
  double* x = values[kX].data();
  double* w = values[kW].data();
  double* y = values[kY].data();
  if (result == kX) ForEachProduct(problem, [=](auto i, auto j, auto k) { x[i] += w[j] * y[k]; });
  if (result == kW) ForEachProduct(problem, [=](auto i, auto j, auto k) { w[j] += x[i] * y[k]; });
  if (result == kY) ForEachProduct(problem, [=](auto i, auto j, auto k) { y[k] += x[i] * w[j]; });
  return std::move(values[result]);
}

cudnnStatus_t Run(const Request& request, int algorithm, const void* alpha, const void* beta,
                  std::array<const void*, 3> data, void* workspace, size_t workspace_bytes) {
  Problem problem;
  Offer offer{};
  Blend blend;
  OARLOCK_PASS_ON(Look(request, algorithm, problem, offer));
  OARLOCK_PASS_ON(GetBlend(alpha, beta, blend));
  // cuDNN would run these two. The status is one that the caller does not take for a refusal.
  OARLOCK_REQUIRE(offer.determinism == CUDNN_DETERMINISTIC, kBadParam,
                  "the algorithm must be deterministic");
  OARLOCK_REQUIRE(offer.math != kFp16, kBadParam, "fp32 data must not go through fp16");
  if (!offer.runs || !controls().run_convolutions) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  if (offer.math == kTensorOp) ++controls().tensor_op_convolutions;
  OARLOCK_REQUIRE(workspace_bytes >= offer.workspace_bytes && Aligned(workspace, 16), kBadParam,
                  "the workspace must be large enough, and aligned to 16 bytes");
  const Role result = request.result;
  std::vector<Operand> operands = {{workspace, workspace_bytes, true}};
  for (const Role role : {kX, kW, kY}) {
    operands.push_back({data[role], problem.shapes[role].bytes(), role == result});
  }
  return Queue(request.handle, operands, [=] {
    Poison(workspace, offer.workspace_bytes);
    blend.Store(Convolve(problem, result, data), const_cast<void*>(data[result]));
  });
}

}  // namespace

extern "C" {

OARLOCK_DNN_DESCRIPTOR(Filter)
OARLOCK_DNN_DESCRIPTOR(Convolution)

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t descriptor, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  const Call call;
  return SetShape(Find<Filter>(descriptor), format, type, {k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t descriptor, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type) {
  const Call call;
  auto* convolution = Find<Convolution>(descriptor);
  OARLOCK_REQUIRE(convolution, kBadParam, "the descriptor must exist");
  OARLOCK_REQUIRE(std::min(pad_h, pad_w) >= 0 && std::min({u, v, dilation_h, dilation_w}) > 0,
                  kBadParam,
                  "padding must not be negative; strides and dilations must be positive");
  OARLOCK_REQUIRE(type == CUDNN_DATA_FLOAT, kNotSupported, "fp32 data must be summed in fp32");
  convolution->rows = {pad_h, u, dilation_h};
  convolution->columns = {pad_w, v, dilation_w};
  convolution->flipped = mode == CUDNN_CONVOLUTION;
  return kDnnOk;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t descriptor, int groups) {
  const Call call;
  OARLOCK_REQUIRE(Find<Convolution>(descriptor) && groups > 0, kBadParam,
                  "the descriptor must exist, and the count must be positive");
  Find<Convolution>(descriptor)->groups = groups;
  return kDnnOk;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t descriptor,
                                          cudnnMathType_t math) {
  const Call call;
  OARLOCK_REQUIRE(Find<Convolution>(descriptor), kBadParam, "the descriptor must exist");
  Find<Convolution>(descriptor)->math = math;
  return kDnnOk;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y, int requested,
    int* returned, cudnnConvolutionFwdAlgoPerf_t* results) {
  const Call call;
  return List({kY, handle, x, w, convolution, y}, requested, returned, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t dy,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t dx, int requested,
    int* returned, cudnnConvolutionBwdDataAlgoPerf_t* results) {
  const Call call;
  return List({kX, handle, dx, w, convolution, dy}, requested, returned, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t dy,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t dw, int requested,
    int* returned, cudnnConvolutionBwdFilterAlgoPerf_t* results) {
  const Call call;
  return List({kW, handle, x, dw, convolution, dy}, requested, returned, results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  const Call call;
  return Measure({kY, handle, x, w, convolution, y}, algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t dy,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t dx,
    cudnnConvolutionBwdDataAlgo_t algorithm, size_t* bytes) {
  const Call call;
  return Measure({kX, handle, dx, w, convolution, dy}, algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t dy,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t dw,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  const Call call;
  return Measure({kW, handle, x, dw, convolution, dy}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x_shape, const void* x,
                                      cudnnFilterDescriptor_t w_shape, const void* w,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_shape, void* y) {
  const Call call;
  return Run({kY, handle, x_shape, w_shape, convolution, y_shape}, algorithm, alpha, beta,
             {x, w, y}, workspace, workspace_bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w_shape, const void* w,
                                           cudnnTensorDescriptor_t dy_shape, const void* dy,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t workspace_bytes, const void* beta,
                                           cudnnTensorDescriptor_t dx_shape, void* dx) {
  const Call call;
  return Run({kX, handle, dx_shape, w_shape, convolution, dy_shape}, algorithm, alpha, beta,
             {dx, w, dy}, workspace, workspace_bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_shape, const void* x,
    cudnnTensorDescriptor_t dy_shape, const void* dy, cudnnConvolutionDescriptor_t convolution,
    cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace, size_t workspace_bytes,
    const void* beta, cudnnFilterDescriptor_t dw_shape, void* dw) {
  const Call call;
  return Run({kW, handle, x_shape, dw_shape, convolution, dy_shape}, algorithm, alpha, beta,
             {x, dw, dy}, workspace, workspace_bytes);
}

}  // extern "C"
}  // namespace oarlock::emulator
