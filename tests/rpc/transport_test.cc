#include <sys/mman.h>
#include <sys/resource.h>

#include <numeric>
#include <thread>

#include "proto/services.grpc.pb.h"
#include "rpc/grpc_common.h"
#include "rpc/local_socket.h"
#include "rpc/shared_memory.h"
#include "rpc/shared_tables.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

// Answers key k of feature f with k + f, k + f + 1, ..., and keeps what is pushed. Odd keys have
// rows, and the dense weights count up from 1025.
class EchoServer final : public TableServer {
 public:
  void Begin(CallEnvelope& envelope, AnswerListener* listener) override {
    ++open_calls;
    if (envelope.sender < 0) return;  // Never answers.
    std::visit([&](auto& call) { Answer(call); }, envelope.call);
    envelope.result = OkStatus();
    listener->OnAnswer();
  }
  void End(CallEnvelope& /*envelope*/) override { --open_calls; }

  std::vector<float> pushed;
  std::atomic<int> open_calls = 0;

 private:
  static void Count(std::span<float> values, uint64_t first) {
    std::iota(values.begin(), values.end(), static_cast<float>(first));
  }
  static void MarkOdd(const auto& table) {
    for (size_t i = 0; i < table.has_rows.size(); ++i) table.has_rows[i] = table.keys[i] % 2;
  }

  static void Answer(PullCall& pull) {
    for (const auto& table : pull.tables) {
      for (size_t i = 0; i < table.keys.size(); ++i)
        Count(table.weights.subspan(i * table.width, table.width),
              table.keys[i] + table.features[i]);
      MarkOdd(table);
    }
    Count(pull.dense_weights, 1025);
    pull.applied_steps = pull.attempt + pull.granted_step.value_or(0);
    pull.tables_full = true;
  }
  void Answer(PushCall& push) {
    for (const auto& table : push.tables)
      pushed.insert(pushed.end(), table.gradients.begin(), table.gradients.end());
    pushed.insert(pushed.end(), push.dense_gradients.begin(), push.dense_gradients.end());
  }
  static void Answer(LookupCall& lookup) {
    for (const auto& table : lookup.tables) {
      for (size_t i = 0; i < table.keys.size(); ++i)
        Count(table.weights.subspan(i * table.width, table.width), table.keys[i]);
      MarkOdd(table);
    }
    Count(lookup.dense_weights, 1025);
  }
  // Here the weights count up from the call's numbers, and the dense values are doubled.
  void Answer(StepCall& step) {
    for (const auto& table : step.tables) {
      pushed.insert(pushed.end(), table.gradients.begin(), table.gradients.end());
      for (size_t i = 0; i < table.keys.size(); ++i)
        pushed.push_back(static_cast<float>(table.keys[i] + table.features[i]));
      Count(table.weights, step.round + step.pushed_step.value_or(0) + step.rows);
      std::ranges::fill(table.has_rows, 1);
    }
    for (float& value : step.dense_sums) value *= 2;
    step.tables_full = step.pulls;
  }
};

Status Deliver(TableTransport& transport, CallEnvelope& envelope) {
  const std::array calls = {&envelope};
  OARLOCK_TRY(transport.Send(calls));
  return transport.Receive();
}

// Returns the call as it was answered.
template <typename Call>
Call Exchange(TableTransport& transport, const Call& call) {
  CallEnvelope envelope{.call = call};
  Must(Deliver(transport, envelope));
  return std::get<Call>(envelope.call);
}

class TransportTest : public testing::Test {
 protected:
  static constexpr size_t kTinyFrames = 7;

  void ShareMemory() {
    server_ = Must(ServeSharedTables(&echo_));
    is_shared_ = true;
  }

  std::unique_ptr<TableTransport> Connect(double timeout_seconds = 30,
                                          const StillWanted& wanted = OkStatus) {
    const std::string& address = server_->address();
    return is_shared_ ? Must(ConnectSharedTables(address, address, timeout_seconds, wanted))
                      : ConnectTables({address}, {}, timeout_seconds, wanted, kTinyFrames);
  }

  // One frame each way through the stub that protoc wrote.
  pb::Frame SendWithGeneratedStub(const pb::Frame& frame) {
    grpc::ClientContext context;
    pb::PserverService::Stub stub(OpenChannel(server_->address(), {}));
    const auto stream = stub.Exchange(&context);
    stream->Write(frame);
    stream->WritesDone();
    pb::Frame reply;
    EXPECT_TRUE(stream->Read(&reply));
    context.TryCancel();
    return reply;
  }

  EchoServer echo_;
  std::unique_ptr<RpcServer> server_ = Must(ServeTables(&echo_, "127.0.0.1:0", {}, 1, kTinyFrames));
  bool is_shared_ = false;
};

class EachTransportTest : public TransportTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    if (GetParam()) ShareMemory();
  }
};

INSTANTIATE_TEST_SUITE_P(SharesMemory, EachTransportTest, testing::Bool());

TEST_P(EachTransportTest, AStepCallCarriesThreeStepsOfDifferentSizes) {
  const auto transport = Connect();
  // The later calls outgrow the memory of the first.
  for (const size_t pulled : {1, 3000, 2}) {
    const std::vector<float> gradients = {1, 2, 3, 4};
    const std::vector<uint64_t> keys = {10, 20, 30};
    const std::vector<uint32_t> features = {1, 2, 3};
    std::vector<float> weights(2 * pulled);
    std::vector<uint8_t> has_rows(pulled);
    std::vector<float> dense = {5, 6};
    echo_.pushed.clear();
    const StepCall call{.round = 100,
                        .pushed_step = 20,
                        .rows = 3,
                        .pulls = true,
                        .tables = {{5}, {2, gradients, weights, has_rows, keys, features}},
                        .dense_sums = dense};
    EXPECT_TRUE(Exchange(*transport, call).tables_full);
    EXPECT_THAT(echo_.pushed, ElementsAre(1, 2, 3, 4, 11, 22, 33));
    for (size_t i = 0; i < weights.size(); ++i) ASSERT_EQ(weights[i], 123 + i);
    EXPECT_THAT(has_rows, testing::Each(1));
    EXPECT_THAT(dense, ElementsAre(10, 12));
  }
}

TEST_P(EachTransportTest, TheArraysOfTheOtherCallsCross) {
  const std::vector<uint64_t> keys = {10, 20};
  const std::vector<uint32_t> features = {1, 2};
  std::vector<float> wide(6);
  std::vector<float> narrow(2);
  const auto transport = Connect();
  const PullCall pulled =
      Exchange(*transport,
               PullCall{.attempt = 3,
                        .granted_step = 40,
                        .tables = {{3, keys, features, wide}, {5}, {1, keys, features, narrow}}});
  EXPECT_TRUE(pulled.applied_steps == 43 && pulled.tables_full);
  Exchange(*transport, PushCall{.tables = {{3, wide}, {5}, {1, narrow}}});
  EXPECT_THAT(echo_.pushed, ElementsAre(11, 12, 13, 22, 23, 24, 11, 22));
  std::vector<uint8_t> has_rows = {7, 7};
  std::vector<float> dense(2);
  Exchange(*transport, LookupCall{{{5}, {1, keys, narrow, has_rows}}, dense});
  EXPECT_THAT(narrow, ElementsAre(10, 20));
  EXPECT_THAT(has_rows, ElementsAre(0, 0));
  EXPECT_THAT(dense, ElementsAre(1025, 1026));
  const std::vector<uint64_t> probed = {4, 5};
  Exchange(*transport, PullCall{.tables = {{5}, {1, probed, features, narrow, has_rows}}});
  EXPECT_THAT(has_rows, ElementsAre(0, 1));
}

TEST_F(TransportTest, OnlyTheTablesOfAMarkedCallCrossAsBf16) {
  const std::vector<uint64_t> keys = {1024, 1030};
  const std::vector<uint32_t> features = {1, 1};
  std::vector<float> rounded(4);
  std::vector<float> whole(2);
  const auto transport = Connect();
  Exchange(
      *transport,
      PullCall{.bf16 = true, .tables = {{2, keys, features, rounded}}, .dense_weights = whole});
  EXPECT_THAT(rounded, ElementsAre(1024, 1024, 1032, 1032));
  rounded[1] = -515;
  Exchange(*transport, PushCall{.bf16 = true, .tables = {{2, rounded}}, .dense_gradients = whole});
  EXPECT_THAT(echo_.pushed, ElementsAre(1024, -516, 1032, 1032, 1025, 1026));
}

TEST_P(EachTransportTest, NoWaitLastsForEver) {
  CallEnvelope call{.sender = -1};
  EXPECT_THAT(Deliver(*Connect(0.1), call),
              Fails(StatusCode::kDeadlineExceeded, server_->address()));
  EXPECT_THAT(Deliver(*Connect(30, [] { return absl::AbortedError("void"); }), call),
              Fails(StatusCode::kAborted, "void"));
  while (echo_.open_calls > 0)
    std::this_thread::yield();  // The server notices that both have gone.
  const auto transport = Connect();
  server_.reset();
  EXPECT_THAT(Deliver(*transport, call), Fails(StatusCode::kUnavailable, "connection failed"));
}

TEST_P(EachTransportTest, AServerThatStopsEndsTheCallsThatWait) {
  CallEnvelope call{.sender = -1};
  const auto transport = Connect();
  const std::array calls = {&call};
  Must(transport->Send(calls));
  while (echo_.open_calls == 0) std::this_thread::yield();
  server_.reset();
  EXPECT_EQ(echo_.open_calls, 0);
  EXPECT_FALSE(transport->Receive().ok());
}

TEST_F(TransportTest, APserverHasNoOtherMethod) {
  grpc::ClientContext context;
  pb::MasterService::Stub stub(OpenChannel(server_->address(), {}));
  pb::JobStatus reply;
  EXPECT_EQ(stub.GetStatus(&context, {}, &reply).error_code(), grpc::StatusCode::UNIMPLEMENTED);
}

TEST_F(TransportTest, SharedMemoryNeedsAPserverOnThisHostAndItsSecret) {
  ShareMemory();
  const std::string address = server_->address();
  for (const std::string& elsewhere : {std::string(), "x" + address})
    EXPECT_FALSE(ConnectSharedTables(elsewhere, "", 30, OkStatus).ok());
  CallEnvelope call;
  EXPECT_THAT(Deliver(*Must(ConnectSharedTables(address + "x", "", 30, OkStatus)), call),
              Fails(StatusCode::kUnavailable, "connection failed"));
  Must(Deliver(*Connect(), call));
}

TEST_F(TransportTest, ACallThatDoesNotFitItsSharedMemoryGetsAnError) {
  ShareMemory();
  const std::string& address = server_->address();
  const LocalSocket socket = Must(LocalSocket::Connect(address.substr(0, address.find('/'))));
  ASSERT_TRUE(socket.Send(address.substr(address.find('/') + 1)));
  const auto answer_to = [&](size_t header_bytes, const Descriptor* file) {
    EXPECT_TRUE(socket.Send(Cat(header_bytes), file) && socket.AwaitMessage(30));
    const std::optional<LocalSocket::Message> answer = socket.Receive();
    return answer ? answer->text : "";
  };
  EXPECT_THAT(answer_to(0, nullptr), testing::HasSubstr("must start with a header"));
  const Descriptor unsealed(memfd_create("unsealed", 0));
  EXPECT_THAT(answer_to(0, &unsealed), testing::HasSubstr("not sealed"));
  const Descriptor file = Must(SharedMemory::CreateFile(8192));
  const auto memory = Must(SharedMemory::Map(file));
  EXPECT_THAT(answer_to(8193, &file), testing::HasSubstr("must start with a header"));
  pb::CallHeader header;
  header.mutable_lookup();
  header.set_dense_floats(1025);
  header.SerializeToArray(memory->bytes().data(), 8192);
  EXPECT_THAT(answer_to(header.ByteSizeLong(), nullptr), testing::HasSubstr("less data"));

  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit none{1, files.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const std::string answer = answer_to(0, &file);
  setrlimit(RLIMIT_NOFILE, &files);
  EXPECT_THAT(answer, testing::HasSubstr("ulimit -n"));
}

TEST_F(TransportTest, FramesAreTheProtoMessageAndBadOnesGetAnError) {
  pb::Frame frame;
  EXPECT_THAT(SendWithGeneratedStub(frame).failure().message(),
              testing::HasSubstr("must start with a header"));
  frame.mutable_call();
  EXPECT_THAT(SendWithGeneratedStub(frame).failure().message(), testing::HasSubstr("unknown kind"));
  frame.mutable_call()->mutable_lookup();
  pb::CallHeader::Table& table = *frame.mutable_call()->add_tables();
  table.set_width(1);
  frame.set_data(std::string("\x02\0\0\0\0\0\0\0", 8));
  for (const auto& [keys, error] : {std::pair<int64_t, const char*>{-1, "may carry"},
                                    {INT64_MAX, "may carry"},
                                    {0, "more data"},
                                    {2, "less data"}}) {
    table.set_keys(keys);
    table.set_pulled(keys);
    EXPECT_THAT(SendWithGeneratedStub(frame).failure().message(), testing::HasSubstr(error));
  }
  table.set_keys(1);
  EXPECT_THAT(SendWithGeneratedStub(frame).failure().message(), testing::HasSubstr("have room"));
  table.set_pulled(1);
  table.set_tells_has_rows(true);
  EXPECT_EQ(SendWithGeneratedStub(frame).data(), std::string("\0\0\0\x40\0", 5));
  frame.mutable_call()->set_dense_floats(-1);
  EXPECT_THAT(SendWithGeneratedStub(frame).failure().message(), testing::HasSubstr("may carry"));
}

}  // namespace
}  // namespace oarlock
