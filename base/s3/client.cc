#include "base/s3/client.h"

#include <absl/strings/ascii.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/storage.h"

namespace oarlock::s3 {

StatusOr<Object> Object::At(const std::string& address) {
  const std::string rest = address.substr(std::string_view("s3://").size());
  const size_t slash = std::min(rest.find('/'), rest.size());
  Object object{rest.substr(0, slash), rest.substr(std::min(slash + 1, rest.size()))};
  if (!object.bucket.empty() && UrlEncode(object.bucket) == object.bucket) return object;
  return Mistake(Quote(address), " names no bucket; write s3://BUCKET/PATH");
}

Client::Client() : endpoint_(FromEnvironment({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"})) {
  if (endpoint_.ends_with('/')) endpoint_.pop_back();
}

std::string Client::UrlOf(const Object& object) const {
  const std::string path = object.key.empty() ? "" : "/" + UrlEncode(object.key, "/");
  if (!endpoint_.empty()) return Cat(endpoint_, "/", object.bucket, path);
  const std::string host = Cat("s3.", http_.region(), ".amazonaws.com");
  // Amazon's certificates cover one more label, and no dot within it.
  if (object.bucket.find('.') != std::string::npos)
    return Cat("https://", host, "/", object.bucket, path);
  return Cat("https://", object.bucket, ".", host, path.empty() ? "/" : path);
}

Status Client::AssumeRole(const std::string& token_file) {
  // The keys are good for an hour, and a role allows no less.
  constexpr double kUseSeconds = 1800;
  const std::string role = FromEnvironment({"AWS_ROLE_ARN"});
  if (role.empty()) return Mistake("AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");
  StatusOr<std::string> token = LocalStorage().ReadAll(token_file);
  if (!token.ok()) return Mistake("AWS_WEB_IDENTITY_TOKEN_FILE: ", Message(token.status()));
  absl::StripAsciiWhitespace(&*token);
  const std::string session = FromEnvironment({"AWS_ROLE_SESSION_NAME"});
  const std::string form = QueryText({{"Action", "AssumeRoleWithWebIdentity"},
                                      {"Version", "2011-06-15"},
                                      {"RoleArn", role},
                                      {"RoleSessionName", session.empty() ? "oarlock" : session},
                                      {"WebIdentityToken", *token}});
  std::string url = FromEnvironment({"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"});
  if (url.empty()) url = Cat("https://sts.", http_.region(), ".amazonaws.com/");
  const Request request{.method = "POST",
                        .headers = {{"content-type", "application/x-www-form-urlencoded"}},
                        .body = form};
  OARLOCK_ASSIGN(const Reply reply, http_.Send(url, request, {}));
  const std::string id = reply.Element("AccessKeyId");
  if (!reply.ok() || id.empty())
    return Mistake("the web identity cannot take the role ", role, ": ", reply.Problem());
  keys_ = {id, reply.Element("SecretAccessKey"), reply.Element("SessionToken")};
  renew_seconds_ = SystemClock().NowSeconds() + kUseSeconds;
  return OkStatus();
}

StatusOr<Keys> Client::CurrentKeys() {
  Keys given{FromEnvironment({"AWS_ACCESS_KEY_ID"}), FromEnvironment({"AWS_SECRET_ACCESS_KEY"}),
             FromEnvironment({"AWS_SESSION_TOKEN"})};
  if (given.id.empty() != given.secret.empty())
    return Mistake("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
  const std::string token_file = FromEnvironment({"AWS_WEB_IDENTITY_TOKEN_FILE"});
  if (!given.id.empty() || token_file.empty()) return given;
  const MutexLock lock(&mutex_);
  OARLOCK_TRY(SystemClock().NowSeconds() < renew_seconds_ ? OkStatus() : AssumeRole(token_file));
  return keys_;
}

StatusOr<Reply> Client::Send(std::string_view action, const Object& object, const Request& request,
                             int expected) {
  const std::string context = Cat("cannot ", action, " ", object.address());
  const StatusOr<Keys> keys = CurrentKeys();
  OARLOCK_TRY(Annotate(keys.status(), context));
  StatusOr<Reply> reply = http_.Send(UrlOf(object), request, *keys);
  OARLOCK_TRY(Annotate(reply.status(), context));
  if (reply->ok() || reply->code == expected) return reply;
  const std::string code = reply->Element("Code");
  if (reply->code == 404 && (code.empty() || code == "NoSuchKey"))
    return Error(StatusCode::kNotFound, context, ": there is no such object");
  const std::string problem = Cat(context, ": ", reply->Problem());
  if (const std::string region = reply->Header("x-amz-bucket-region");
      !region.empty() && region != http_.region()) {
    return Mistake(problem, "; set AWS_REGION to ", Quote(region));
  }
  if (reply->code == 401 || reply->code == 403) {
    return Mistake(problem, keys->id.empty()
                                ? "; no AWS_ACCESS_KEY_ID or AWS_WEB_IDENTITY_TOKEN_FILE is set"
                                : "; check the credentials, and what they are allowed");
  }
  return Error(code == "NoSuchBucket" ? StatusCode::kInvalidArgument : StatusCode::kInternal,
               problem);
}

}  // namespace oarlock::s3
