#include "rpc/collective.h"

#include <algorithm>

#include "kernels/gpu.h"

namespace oarlock {

Status Collective::AllReduce(std::span<float> values) {
  const Summand rank{values};
  const Range all{0, values.size()};
  OARLOCK_TRY(Begin({&rank, 1}, {&all, 1}));
  return Finish({&rank, 1});
}

StatusOr<std::span<float>> SumOnHost(std::span<const Summand> ranks) {
  if (ranks[0].stream == nullptr) return ranks[0].values;
  const std::span sums(ranks[0].staging, ranks[0].values.size());
  for (const Summand& rank : ranks) {
    OARLOCK_TRY(rank.stream->Copy(rank.staging, rank.values.data(), sums.size_bytes()));
  }
  for (const Summand& rank : ranks) {
    OARLOCK_TRY(rank.stream->Wait());
    if (rank.staging == sums.data()) continue;
    std::transform(sums.begin(), sums.end(), rank.staging, sums.begin(), std::plus());
  }
  return sums;
}

StatusOr<std::span<const float>> ReadOnHost(std::span<const Summand> ranks) {
  // The first rank's staging may still be feeding the others, and the last one's is free.
  return SumOnHost(ranks.last(1));
}

Status HostCollective::Finish(std::span<const Summand> ranks) {
  OARLOCK_ASSIGN(const std::span<float> sums, SumOnHost(ranks));
  OARLOCK_TRY(Sum(sums));
  for (const Summand& rank : ranks) {
    if (rank.stream == nullptr) continue;
    OARLOCK_TRY(rank.stream->Copy(rank.values.data(), sums.data(), sums.size_bytes()));
  }
  return OkStatus();
}

}  // namespace oarlock
