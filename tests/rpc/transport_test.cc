#include <numeric>
#include <thread>

#include "proto/services.grpc.pb.h"
#include "rpc/grpc_common.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using Kind = TableCall::Kind;

// Answers key k of feature f with k + f, k + f + 1, ..., and keeps what is pushed.
class EchoServer final : public TableServer {
 public:
  Status Serve(TableCall& call, const StillWanted& wanted) override {
    while (call.step < 0) {  // Never answers.
      OARLOCK_TRY(wanted());
      std::this_thread::yield();
    }
    for (const TableSlice& table : call.tables) {
      if (call.kind == Kind::kPush)
        pushed.insert(pushed.end(), table.values.begin(), table.values.end());
      for (size_t i = 0; i < table.keys.size(); ++i) {
        const std::span row = table.values.subspan(i * table.width, table.width);
        std::iota(
            row.begin(), row.end(),
            static_cast<float>(table.keys[i] + (table.features.empty() ? 0 : table.features[i])));
      }
    }
    return OkStatus();
  }

  std::vector<float> pushed;
};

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
  std::array calls = {
      TableCall{.tables = {{3, keys, features, wide}, {5}, {1, keys, features, narrow}}}};
  const auto transport = Connect();
  Must(transport->Exchange(calls));
  calls[0].kind = Kind::kPush;
  Must(transport->Exchange(calls));
  EXPECT_THAT(echo_.pushed, testing::ElementsAre(11, 12, 13, 22, 23, 24, 11, 22));
  calls[0].kind = Kind::kLookup;
  Must(transport->Exchange(calls));
  EXPECT_THAT(narrow, testing::ElementsAre(10, 20));
}

TEST_F(TransportTest, MarkedValuesCrossAsBf16) {
  const std::vector<uint64_t> keys = {1024, 1030};
  const std::vector<uint32_t> features = {1, 1};
  std::vector<float> rounded(4);
  std::vector<float> whole(2);
  std::array calls = {
      TableCall{.tables = {{2, keys, features, rounded, true}, {1, keys, features, whole}}}};
  const auto transport = Connect();
  Must(transport->Exchange(calls));
  EXPECT_THAT(rounded, testing::ElementsAre(1024, 1024, 1032, 1032));
  calls[0].kind = Kind::kPush;
  rounded[1] = -515;
  Must(transport->Exchange(calls));
  EXPECT_THAT(echo_.pushed, testing::ElementsAre(1024, -516, 1032, 1032, 1025, 1031));
}

TEST_F(TransportTest, NoWaitLastsForEver) {
  std::array calls = {TableCall{.step = -1}};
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
  frame.mutable_call()->set_kind(pb::CallHeader::LOOKUP);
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
  EXPECT_EQ(SendWithGeneratedStub(frame).data(), std::string("\0\0\0\x40", 4));
}

}  // namespace
}  // namespace oarlock
