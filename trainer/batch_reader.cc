#include "trainer/batch_reader.h"

#include "trainer/reject_buffer.h"

namespace oarlock {
namespace {

constexpr size_t kIdBytesPerCall = size_t{1} << 20;
// Past this, some are sent again.
constexpr size_t kMostIdsRemembered = size_t{1} << 22;

LaneReader::Options WithIds(LaneReader::Options options, IdSet* ids) {
  options.ids = ids;
  return options;
}

LaneReader::DealFunction DealsOf(Member* member, pb::Split split) {
  return [member, split](int64_t epoch, int lane,
                         int64_t from_row) -> StatusOr<std::vector<pb::Piece>> {
    pb::DealRequest request;
    request.set_split(split);
    request.set_epoch(epoch);
    request.set_lane(lane);
    request.set_from_row(from_row);
    OARLOCK_ASSIGN(const pb::DealReply reply, member->Call(&MasterApi::Deal, request));
    return std::vector(reply.pieces().begin(), reply.pieces().end());
  };
}

}  // namespace

BatchReader::BatchReader(LaneReader::Options options, Storage* storage, const ModelPlan* plan,
                         const TabletMap& tablets, ThreadPool* pool, pb::Split split,
                         Member* member)
    : ids_(kIdBytesPerCall),
      steps_(WithIds(std::move(options), split == pb::TRAIN ? &ids_ : nullptr), storage,
             DealsOf(member, split), plan, tablets, pool),
      member_(member) {}

Status BatchReader::Read(int64_t step, StepInput& input) {
  OARLOCK_TRY(steps_.Read(step, input));
  for (pb::Ids& chunk : std::exchange(ids_.chunks(), {})) {
    pb::IdsRequest request;
    *request.mutable_ids() = std::move(chunk);
    OARLOCK_TRY(member_->Call(&MasterApi::KeepIds, std::move(request)).status());
  }
  if (ids_.size() > kMostIdsRemembered) ids_.Forget();
  return OkStatus();
}

InputReader ReadInTurn(std::shared_ptr<BatchReader> reader, int64_t first) {
  return [reader = std::move(reader), step = first](StepInput& input) mutable {
    return reader->Read(step++, input);
  };
}

InputReader TellingOfBadRows(InputReader read, Member* member, int64_t view, int64_t end_step) {
  return [read = std::move(read), member, view, end_step](StepInput& input) -> Status {
    OARLOCK_TRY(read(input));
    if (input.step >= end_step || input.batch.bad_rows.empty()) return OkStatus();
    pb::RejectRequest request;
    request.set_view(view);
    request.set_step(input.step);
    AddRejections(input.batch, *request.mutable_rows());
    return member->Call(&MasterApi::Reject, request).status();
  };
}

InputReader ReadLeased(std::shared_ptr<BatchReader> reader, Member* member, int64_t task) {
  return [reader = std::move(reader), member, task, lease = pb::Batches(),
          ended = false](StepInput& input) mutable -> Status {
    if (!ended && lease.begin() == lease.end()) {
      pb::LeaseRequest request;
      request.set_task(task);
      OARLOCK_ASSIGN(lease, member->Call(&MasterApi::Lease, request));
      ended = lease.begin() == lease.end();
    }
    input.step = -1;
    if (ended) return OkStatus();
    lease.set_begin(lease.begin() + 1);
    return reader->Read(lease.begin() - 1, input);
  };
}

}  // namespace oarlock
