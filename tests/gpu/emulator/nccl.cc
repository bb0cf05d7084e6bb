// NCCL's all-reduce, between the threads and processes of one machine, through shared memory.
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tests/gpu/emulator/stream.h"

namespace oarlock::emulator {
namespace {

constexpr int kMaxRanks = 64;
constexpr size_t kChunkFloats = size_t{1} << 18;
constexpr const char* kIdPrefix = "/oarlock-emulated-nccl-";
constexpr const char* kReadyRule =
    "ncclCommGetAsyncError must have said ncclSuccess before the next call";

// What one rank shows the others. It starts as zeros, and only that rank writes it.
struct Slot {
  std::atomic<int> claimed;
  std::atomic<int> ranks;  // Set last, on joining.
  int gpu;
  size_t host_hash;
  // From its first all-reduce on, or with NCCL_RUNTIME_CONNECT=0 from joining.
  std::atomic<bool> wants_transports;
  // Round r uses the buffers r % 2. Nobody posts round r + 2 before all have posted r + 1, which
  // they do only after reading r.
  std::atomic<uint64_t> rounds_posted;
  std::array<size_t, 2> counts;
  std::array<std::array<float, kChunkFloats>, 2> chunks;
};

struct Rank;

struct Pending {
  std::shared_ptr<Rank> rank;
  std::shared_ptr<Stream> stream;  // Null for a rank that is to join.
  Work work;
};

// Queued work shares it, so it outlives an abort.
struct Rank {
  ~Rank() {
    if (!slots.empty()) munmap(slots.data(), slots.size_bytes());
    if (file >= 0) close(file);
  }

  std::string id;
  int index = 0;
  int ranks = 0;
  int gpu = 0;
  bool blocking = true;
  bool joined = false;
  bool has_transports = false;
  bool in_call = false;  // A thread waits inside a blocking call on it.
  bool aborted = false;
  ncclResult_t state = ncclInProgress;
  // The shared memory. From joining until it aborts or dies, a rank's process locks the byte at its
  // index. A process does not see its own locks, and NCCL does not wait for its own ranks either.
  int file = -1;
  std::span<Slot> slots;
  int splits = 0;
  std::shared_ptr<Rank> child;  // While a split is under way.
  ncclComm_t* child_handle = nullptr;
  uint64_t rounds = 0;
  uint64_t issued = 0;  // All-reduces, which run in this order whatever their streams.
  uint64_t finished = 0;
  std::vector<Pending> held;  // Back from their streams, until the caller has seen success.
  bool polled = false;
};

using Communicator = std::shared_ptr<Rank>;

struct Group {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::vector<Pending> calls;
  std::vector<std::shared_ptr<Rank>> aborted;
};

thread_local Group group;

using FileLock = struct flock;

FileLock ByteLock(int16_t type, int index) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = index, .l_len = 1};
}

void SetOwnLock(const Rank& rank, int16_t type) {
  const FileLock lock = ByteLock(type, rank.index);
  fcntl(rank.file, F_SETLK, &lock);
}

// The other processes of a host use a rank's memory, so its abort waits until they have aborted or
// died. Real NCCL spares itself that only where cuMem host memory is available.
bool AbortMustWait(const Rank& rank) {
  if (!rank.has_transports) return false;
  for (int peer = 0; peer < rank.ranks; ++peer) {
    FileLock lock = ByteLock(F_WRLCK, peer);
    if (rank.slots[peer].host_hash != rank.slots[rank.index].host_hash) continue;
    if (fcntl(rank.file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) return true;
  }
  return controls().stall_aborts;
}

ncclResult_t Join(Rank& rank) {
  constexpr size_t kBytes = kMaxRanks * sizeof(Slot);  // Only the pages in use take memory.
  const int file = rank.file = shm_open(rank.id.c_str(), O_RDWR | O_CREAT, 0600);
  OARLOCK_REQUIRE(file >= 0, ncclSystemError, "shared memory must be available");
  void* mapped = ftruncate(file, kBytes) == 0
                     ? mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  OARLOCK_REQUIRE(mapped != MAP_FAILED, ncclSystemError, "shared memory must be available");
  rank.slots = {static_cast<Slot*>(mapped), kMaxRanks};
  Slot& slot = rank.slots[rank.index];
  OARLOCK_REQUIRE(slot.claimed.exchange(1) == 0, ncclInvalidUsage, "a rank must join only once");
  const char* host = std::getenv("NCCL_HOSTID");
  slot.host_hash = std::hash<std::string_view>()(host == nullptr ? "" : host);
  SetOwnLock(rank, F_WRLCK);
  const char* runtime_connect = std::getenv("NCCL_RUNTIME_CONNECT");
  slot.wants_transports = runtime_connect != nullptr && std::string_view(runtime_connect) == "0";
  slot.gpu = rank.gpu;
  slot.ranks = rank.ranks;
  return ncclInProgress;
}

// False while a peer has not come to that.
bool ConnectTransports(Rank& rank) {
  if (rank.has_transports) return true;
  const auto absent = [](Slot& peer) { return !peer.wants_transports; };
  if (controls().stall_transports || std::ranges::any_of(rank.slots.first(rank.ranks), absent)) {
    return false;
  }
  ++controls().nccl_transports;
  return rank.has_transports = true;
}

ncclResult_t Meet(Rank& rank) {
  if (rank.slots.empty()) return ncclInProgress;  // Its group has not ended.
  const auto peers = rank.slots.first(rank.ranks);
  if (std::ranges::any_of(peers, [](Slot& peer) { return peer.ranks == 0; })) return ncclInProgress;
  shm_unlink(rank.id.c_str());
  std::set<std::pair<size_t, int>> gpus;
  for (const Slot& peer : peers) {
    OARLOCK_REQUIRE(peer.ranks == rank.ranks, ncclInvalidUsage, "ranks must agree on their number");
    OARLOCK_REQUIRE(gpus.emplace(peer.host_hash, peer.gpu).second, ncclInvalidUsage,
                    "two ranks of one host must not share a GPU");
  }
  if (peers[rank.index].wants_transports && !ConnectTransports(rank)) return ncclInProgress;
  rank.joined = true;
  return ncclSuccess;
}

// Even a split that failed or was aborted gives the caller a communicator to abort.
void EndSplit(Rank& parent) {
  if (parent.child) Create(parent.child_handle, std::exchange(parent.child, nullptr));
}

struct AllReduce {
  std::shared_ptr<Rank> rank;
  const float* send;
  float* receive;
  size_t count;
  uint64_t turn;
  size_t offset = 0;

  Progress operator()() {
    if (rank->aborted || rank->state == ncclInvalidUsage) return Abandon();
    if (rank->finished != turn) return Progress::kNone;
    const size_t size = std::min(kChunkFloats, count - offset);
    const size_t side = rank->rounds % 2;
    Slot& own = rank->slots[rank->index];
    const bool posting = own.rounds_posted == rank->rounds;
    if (posting) {
      std::copy_n(send + offset, size, own.chunks[side].data());
      own.counts[side] = count;
      ++own.rounds_posted;
    }
    const auto peers = rank->slots.first(rank->ranks);
    if (std::ranges::any_of(peers,
                            [&](Slot& peer) { return peer.rounds_posted <= rank->rounds; })) {
      return posting ? Progress::kSome : Progress::kNone;
    }
    if (std::ranges::any_of(peers, [&](Slot& peer) { return peer.counts[side] != count; })) {
      Fault(rank->gpu, "ranks must agree on the count", "ncclAllReduce");
      rank->state = ncclInvalidUsage;
      return Abandon();
    }
    float* sums = receive + offset;
    std::copy_n(peers[0].chunks[side].data(), size, sums);
    for (const Slot& peer : peers.subspan(1)) {
      std::transform(sums, sums + size, peer.chunks[side].data(), sums, std::plus());
    }
    ++rank->rounds;
    offset += size;
    if (offset < count) return Progress::kSome;
    ++rank->finished;
    return Progress::kDone;
  }

  Progress Abandon() const {
    if (StickyError(rank->gpu) == cudaSuccess) Poison(receive, count * sizeof(float));
    return Progress::kDone;
  }
};

void Enqueue(Rank& rank, Pending& pending) {
  ++controls().all_reduces;
  if (controls().launches_at_all_reduce == -1) {
    controls().launches_at_all_reduce = controls().launches.load();
  }
  pending.work.collective.target<AllReduce>()->turn = rank.issued++;
  pending.stream->queue.push_back(std::move(pending.work));
}

ncclResult_t Poll(Rank& rank) {
  if (rank.state != ncclInProgress) return rank.state;
  if (!rank.joined) return rank.state = Meet(rank);
  if (rank.child) {
    if (controls().stall_splits) return ncclInProgress;
    rank.state = Poll(*rank.child);
    if (rank.state != ncclInProgress) EndSplit(rank);
    return rank.state;
  }
  if (!ConnectTransports(rank) || !std::exchange(rank.polled, true)) return ncclInProgress;
  for (Pending& pending : std::exchange(rank.held, {})) {
    OARLOCK_REQUIRE(!pending.stream->destroyed, rank.state = ncclUnhandledCudaError,
                    "a stream must outlive a call that is in progress");
    Enqueue(rank, pending);
  }
  return rank.state = ncclSuccess;
}

// Hands each call to its rank, which is then in progress.
void Start(std::vector<Pending>& calls) {
  for (Pending& pending : calls) {
    Rank& rank = *pending.rank;
    if (!pending.stream) {
      rank.state = Join(rank.child ? *rank.child : rank);
      continue;
    }
    rank.slots[rank.index].wants_transports = true;
    rank.state = ncclInProgress;
    rank.polled = rank.blocking;
    rank.held.push_back({nullptr, pending.stream, std::move(pending.work)});
  }
}

ncclResult_t Await(const std::vector<Pending>& calls, Call& call) {
  ncclResult_t result = ncclSuccess;
  for (const Pending& pending : calls) pending.rank->in_call = true;
  for (const Pending& pending : calls) {
    while (Poll(*pending.rank) == ncclInProgress) call.Pause();
    if (result == ncclSuccess) result = pending.rank->state;
  }
  for (const Pending& pending : calls) pending.rank->in_call = false;
  CurrentGpu();  // It ends by selecting the GPU that cudaGetDevice named.
  return result;
}

ncclResult_t EndGroup(Call& call) {
  if (group.depth > 0) return ncclSuccess;
  for (const auto& rank : std::exchange(group.aborted, {})) {
    while (AbortMustWait(*rank)) call.Pause();
    CurrentGpu();  // As in Await.
  }
  std::vector<Pending> calls = std::exchange(group.calls, {});
  std::erase_if(calls, [](const Pending& pending) { return pending.rank->aborted; });
  ncclResult_t error = std::exchange(group.error, ncclSuccess);
  const auto unlike = [&](const Pending& pending) {
    return !pending.stream != !calls[0].stream || pending.rank->blocking != calls[0].rank->blocking;
  };
  if (std::ranges::any_of(calls, unlike)) {
    Complain("a group must not mix joining with collectives, nor blocking with non-blocking");
    error = ncclInvalidUsage;
  }
  if (error != ncclSuccess) {
    for (const Pending& pending : calls) pending.rank->state = error;
    return error;
  }
  if (calls.empty()) return ncclSuccess;
  Start(calls);
  if (calls[0].rank->blocking) return Await(calls, call);
  ++controls().nccl_threads;
  return ncclInProgress;
}

// A call that fails inside a group fails the whole group.
ncclResult_t Refuse(ncclResult_t error) {
  if (group.depth > 0) group.error = error;
  return error;
}

}  // namespace

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const Call call;
  OARLOCK_REQUIRE(id, ncclInvalidArgument, "the result must not be null");
  std::random_device entropy;
  *id = {};
  std::snprintf(id->internal, sizeof(id->internal), "%s%d-%08x%08x", kIdPrefix, getpid(), entropy(),
                entropy());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId id, int index,
                                    ncclConfig_t* config) {
  Call call;
  const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
  const int blocking = (config == nullptr ? defaults : *config).blocking;
  const std::string name(id.internal, strnlen(id.internal, sizeof(id.internal)));
  OARLOCK_REQUIRE(handle && index >= 0 && index < ranks && ranks <= kMaxRanks,
                  Refuse(ncclInvalidArgument), "the rank must be in range, and have a result");
  OARLOCK_REQUIRE(name.starts_with(kIdPrefix), Refuse(ncclInvalidArgument),
                  "the id must come from ncclGetUniqueId");
  OARLOCK_REQUIRE(!config || config->magic == defaults.magic, Refuse(ncclInvalidArgument),
                  "a config must start as NCCL_CONFIG_INITIALIZER");
  OARLOCK_REQUIRE(blocking == 0 || blocking == 1 || blocking == defaults.blocking,
                  Refuse(ncclInvalidArgument), "blocking must be 0 or 1");
  OARLOCK_REQUIRE(CurrentGpu() < controls().gpus, Refuse(ncclUnhandledCudaError),
                  "the current device must exist");
  const auto rank = std::make_shared<Rank>();
  rank->id = name;
  rank->index = index;
  rank->ranks = ranks;
  rank->gpu = CurrentGpu();
  rank->blocking = blocking != 0;
  Create(handle, rank);
  group.calls.push_back({rank});
  OARLOCK_PASS_ON(EndGroup(call));
  return rank->blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommSplit(ncclComm_t handle, int color, int key, ncclComm_t* child_handle,
                           ncclConfig_t* config) {
  Call call;
  const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
  OARLOCK_REQUIRE(Find<Communicator>(handle) && child_handle, Refuse(ncclInvalidArgument),
                  "the communicator and the result must exist");
  const auto rank = *Find<Communicator>(handle);
  OARLOCK_REQUIRE(rank->state == ncclSuccess, Refuse(ncclInvalidArgument), kReadyRule);
  OARLOCK_REQUIRE(!config || config->magic == defaults.magic, Refuse(ncclInvalidArgument),
                  "a config must start as NCCL_CONFIG_INITIALIZER");
  OARLOCK_REQUIRE(color == 0 && key == rank->index, Refuse(ncclInvalidArgument),
                  "only a split that keeps all ranks in their order is emulated");
  rank->child = std::make_shared<Rank>();
  rank->child->id = rank->id + "-" + std::to_string(++rank->splits);
  rank->child->index = rank->index;
  rank->child->ranks = rank->ranks;
  rank->child->gpu = rank->gpu;
  rank->child->blocking = config == nullptr ? rank->blocking : config->blocking != 0;
  rank->child_handle = child_handle;
  *child_handle = nullptr;
  group.calls.push_back({rank});
  return EndGroup(call);
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  Call call;
  OARLOCK_REQUIRE(group.depth > 0, ncclInvalidUsage, "a group must have been started");
  --group.depth;
  return EndGroup(call);
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t handle, cudaStream_t stream_handle) {
  Call call;
  OARLOCK_REQUIRE(Find<Communicator>(handle), Refuse(ncclInvalidArgument),
                  "the communicator must exist");
  const auto rank = *Find<Communicator>(handle);
  const auto stream = FindStream(stream_handle);
  OARLOCK_REQUIRE(rank->state == ncclSuccess,
                  Refuse(rank->state == ncclInProgress ? ncclInvalidArgument : rank->state),
                  kReadyRule);
  OARLOCK_REQUIRE(type == ncclFloat && op == ncclSum, Refuse(ncclInvalidArgument),
                  "only the sum of floats is emulated");
  // The current device does not matter: NCCL switches to the communicator's.
  OARLOCK_REQUIRE(stream && stream->gpu == rank->gpu, Refuse(ncclUnhandledCudaError),
                  "the stream must be of the communicator's device, and not the null stream");
  if (count == 0) return ncclSuccess;
  Work work{.collective = AllReduce{rank, static_cast<const float*>(send),
                                    static_cast<float*>(receive), count}};
  const size_t bytes = count * sizeof(float);
  if (!Bind({{send, bytes}, {receive, bytes, true, send}}, rank->gpu, work)) {
    return Refuse(ncclInvalidArgument);
  }
  group.calls.push_back({rank, stream, std::move(work)});
  return EndGroup(call);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  const Call call;
  OARLOCK_REQUIRE(Find<Communicator>(handle) && state, ncclInvalidArgument,
                  "the communicator and the result must exist");
  *state = Poll(**Find<Communicator>(handle));
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  Call call;
  if (handle == nullptr) return ncclSuccess;
  OARLOCK_REQUIRE(Find<Communicator>(handle), ncclInvalidArgument, "the communicator must exist");
  const auto rank = *Find<Communicator>(handle);
  OARLOCK_REQUIRE(!rank->in_call, ncclInvalidUsage,
                  "no other thread may be in a call on the communicator, which an abort frees");
  // Its kernels end at once, however long the rest takes.
  rank->aborted = true;
  rank->held.clear();
  EndSplit(*rank);
  if (rank->file >= 0) SetOwnLock(*rank, F_UNLCK);
  shm_unlink(rank->id.c_str());
  Destroy<Communicator>(handle);
  group.aborted.push_back(rank);
  return EndGroup(call);
}

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr std::array<const char*, ncclNumResults> kTexts = {
      "no error",
      "unhandled cuda error",
      "unhandled system error",
      "internal error",
      "invalid argument",
      "invalid usage",
      "remote process exited or there was a network error",
      "NCCL operation in progress"};
  return result < ncclNumResults ? kTexts[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*handle*/) { return LastComplaint(); }

}  // extern "C"
}  // namespace oarlock::emulator
