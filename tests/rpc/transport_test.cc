#include <numeric>
#include <thread>

#include "proto/services.grpc.pb.h"
#include "rpc/grpc_common.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

// Answers key k of feature f with k + f, k + f + 1, ..., and keeps what is pushed. Odd keys have
// rows, and the dense weights count up from 1025.
class EchoServer final : public TableServer {
 public:
  Status Serve(CallEnvelope& envelope, const StillWanted& wanted) override {
    while (envelope.sender < 0) {  // Never answers.
      OARLOCK_TRY(wanted());
      std::this_thread::yield();
    }
    std::visit([&](auto& call) { Answer(call); }, envelope.call);
    return OkStatus();
  }

  std::vector<float> pushed;

 private:
  static void Count(std::span<float> values, uint64_t first) {
    std::iota(values.begin(), values.end(), static_cast<float>(first));
  }
  static void MarkOdd(const auto& table) {
    for (size_t i = 0; i < table.keys.size(); ++i) table.has_rows[i] = table.keys[i] % 2;
  }

  static void Answer(PullCall& pull) {
    for (const auto& [width, keys, features, weights] : pull.tables) {
      for (size_t i = 0; i < keys.size(); ++i)
        Count(weights.subspan(i * width, width), keys[i] + features[i]);
    }
    Count(pull.dense_weights, 1025);
    pull.applied_steps = pull.step + pull.granted_step.value_or(0);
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
  static void Answer(ProbeCall& probe) {
    for (const auto& table : probe.tables) MarkOdd(table);
  }
};

// Returns the call as it was answered.
template <typename Call>
Call Exchange(TableTransport& transport, const Call& call) {
  std::array envelopes = {CallEnvelope{.call = call}};
  Must(transport.Exchange(envelopes));
  return std::get<Call>(envelopes[0].call);
}

class TransportTest : public testing::Test {
 protected:
  static constexpr size_t kTinyFrames = 7;

  auto Connect(double timeout_seconds = 30, StillWanted wanted = OkStatus) {
    return ConnectTables({server_->address()}, {}, timeout_seconds, std::move(wanted), kTinyFrames);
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
  std::unique_ptr<RpcServer> server_ = Must(ServeTables(&echo_, "127.0.0.1:0", {}, kTinyFrames));
};

TEST_F(TransportTest, ArraysCrossInManyFrames) {
  const std::vector<uint64_t> keys = {10, 20};
  const std::vector<uint32_t> features = {1, 2};
  std::vector<float> wide(6);
  std::vector<float> narrow(2);
  const auto transport = Connect();
  const PullCall pulled =
      Exchange(*transport,
               PullCall{.step = 3,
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
  Exchange(*transport, ProbeCall{{{}, {probed, has_rows}}});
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

TEST_F(TransportTest, NoWaitLastsForEver) {
  std::array calls = {CallEnvelope{.sender = -1}};
  EXPECT_THAT(Connect(0.1)->Exchange(calls),
              Fails(StatusCode::kDeadlineExceeded, server_->address()));
  EXPECT_THAT(Connect(30, [] { return absl::AbortedError("void"); })->Exchange(calls),
              Fails(StatusCode::kAborted, "void"));
  const auto transport = Connect();
  server_.reset();
  EXPECT_THAT(transport->Exchange(calls), Fails(StatusCode::kUnavailable, "connection failed"));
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
    EXPECT_THAT(SendWithGeneratedStub(frame).failure().message(), testing::HasSubstr(error));
  }
  table.set_keys(1);
  EXPECT_EQ(SendWithGeneratedStub(frame).data(), std::string("\0\0\0\x40\0", 5));
  frame.mutable_call()->set_dense_floats(-1);
  EXPECT_THAT(SendWithGeneratedStub(frame).failure().message(), testing::HasSubstr("may carry"));
}

}  // namespace
}  // namespace oarlock
