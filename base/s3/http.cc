#include "base/s3/http.h"

#include <curl/curl.h>
#include <openssl/sha.h>

#include <array>
#include <pugixml.hpp>
#include <random>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include "base/clock.h"
#include "base/environment.h"

namespace oarlock::s3 {
namespace {

constexpr int64_t kConnectSeconds = 10;
constexpr int64_t kStalledSeconds = 30;
// A service that has never answered is more likely misspelt than restarting.
constexpr double kFirstPatienceSeconds = 10;
constexpr double kPatienceSeconds = 120;

std::string Sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

size_t TakeBody(const char* bytes, size_t /*one*/, size_t count, Reply* reply) {
  reply->body.append(bytes, count);
  return count;
}

size_t TakeHeader(const char* bytes, size_t /*one*/, size_t count, Reply* reply) {
  const absl::string_view line(bytes, count);
  if (const size_t colon = line.find(':'); colon != absl::string_view::npos) {
    reply->headers[absl::AsciiStrToLower(line.substr(0, colon))] =
        std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
  }
  return count;
}

bool AsksForAnotherTry(const Request& request, const Reply& reply) {
  // Completing an upload and copying a part report their failures after a status of 200.
  if (reply.ok()) return request.method != "GET" && !reply.Element("Code").empty();
  const std::string code = reply.Element("Code");
  return (reply.code >= 500 && reply.code != 501) || reply.code == 408 || reply.code == 429 ||
         code == "RequestTimeout" || code == "ConditionalRequestConflict" ||
         code == "IDPCommunicationError";
}

}  // namespace

std::string Reply::Element(const std::string& name) const {
  pugi::xml_document document;
  document.load_buffer(body.data(), body.size());
  return document.find_node([&](pugi::xml_node node) { return node.name() == name; }).child_value();
}

std::string Reply::Header(const std::string& lower_case_name) const {
  const auto found = headers.find(lower_case_name);
  return found == headers.end() ? "" : found->second;
}

std::string Reply::Problem() const {
  const std::string name = Element("Code");
  return name.empty() ? Cat("HTTP status ", code) : Escape(Cat(name, ": ", Element("Message")));
}

std::string UrlEncode(std::string_view text, std::string_view kept) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const auto is_in = [c](std::string_view set) { return set.find(c) != std::string_view::npos; };
    if (absl::ascii_isalnum(byte) || is_in("-._~") || is_in(kept)) {
      encoded += c;
    } else {
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return encoded;
}

// Older releases of libcurl sign a query as it is written, so this is its canonical form.
std::string QueryText(const Fields& query) {
  std::string text;
  for (const auto& [name, value] : query)
    text += Cat(text.empty() ? "" : "&", name, "=", UrlEncode(value));
  return text;
}

Http::Http()
    : region_(FromEnvironment({"AWS_REGION", "AWS_DEFAULT_REGION"})),
      authorities_(FromEnvironment({"AWS_CA_BUNDLE"})) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  if (region_.empty()) region_ = "us-east-1";
  if (int given = 0; absl::SimpleAtoi(FromEnvironment({"AWS_MAX_ATTEMPTS"}), &given))
    most_attempts_ = given;
}

Http::~Http() {
  for (void* handle : idle_handles_) curl_easy_cleanup(handle);
}

void* Http::TakeHandle() {
  const MutexLock lock(&mutex_);
  if (idle_handles_.empty()) return curl_easy_init();
  void* const handle = idle_handles_.back();
  idle_handles_.pop_back();
  return handle;
}

StatusOr<Reply> Http::SendOnce(const std::string& url, const Request& request, const Keys& keys) {
  CURL* const curl = TakeHandle();
  curl_slist* lines = nullptr;
  const absl::Cleanup give_back = [&] {
    curl_easy_reset(curl);
    curl_slist_free_all(lines);
    const MutexLock lock(&mutex_);
    idle_handles_.push_back(curl);
  };

  Fields headers = request.headers;
  if (request.method == "PUT" || request.method == "POST") {
    headers.try_emplace("content-type", "application/octet-stream");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t{std::ssize(request.body)});
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  }
  if (!keys.id.empty()) {
    headers["x-amz-content-sha256"] = Sha256(request.body);
    if (!keys.token.empty()) headers["x-amz-security-token"] = keys.token;
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, Cat("aws:amz:", region_, ":s3").c_str());
    curl_easy_setopt(curl, CURLOPT_USERNAME, keys.id.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, keys.secret.c_str());
  }
  for (const auto& [name, value] : headers)
    lines = curl_slist_append(lines, Cat(name, ": ", value).c_str());
  Reply reply;
  const std::string target = request.query.empty() ? url : Cat(url, "?", QueryText(request.query));
  curl_easy_setopt(curl, CURLOPT_URL, target.c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, int64_t{request.method == "HEAD"});
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, lines);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStalledSeconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, TakeBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, TakeHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &reply);
  if (!authorities_.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, authorities_.c_str());

  const CURLcode result = curl_easy_perform(curl);
  if (result != CURLE_OK) {
    const bool is_setting = result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL ||
                            result == CURLE_PEER_FAILED_VERIFICATION ||
                            result == CURLE_SSL_CACERT_BADFILE;
    return Error(is_setting ? StatusCode::kInvalidArgument : StatusCode::kUnavailable,
                 url.substr(0, url.find('/', url.find("//") + 2)), ": ",
                 curl_easy_strerror(result));
  }
  int64_t code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  reply.code = static_cast<int>(code);
  return reply;
}

StatusOr<Reply> Http::Send(const std::string& url, const Request& request, const Keys& keys) {
  constexpr double kLongestPauseSeconds = 2;
  SystemClock clock;
  const double began = clock.NowSeconds();
  double pause = 0.05;
  for (int attempt = 1;; ++attempt, pause = std::min(2 * pause, kLongestPauseSeconds)) {
    StatusOr<Reply> reply = SendOnce(url, request, keys);
    if (reply.ok()) was_answered_ = true;
    const double patience = was_answered_ ? kPatienceSeconds : kFirstPatienceSeconds;

    if (reply.ok() ? !AsksForAnotherTry(request, *reply) : !IsTransient(reply.status()))
      return reply;
    if (attempt >= most_attempts_ || clock.NowSeconds() - began > patience) {
      return Error(StatusCode::kUnavailable,
                   reply.ok() ? reply->Problem() : Message(reply.status()), ", after ",
                   Count(attempt, "attempt"));
    }
    std::random_device entropy;
    clock.Sleep(std::uniform_real_distribution(pause / 2, pause)(entropy));
  }
}

}  // namespace oarlock::s3
