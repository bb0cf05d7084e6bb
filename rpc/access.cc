#include "rpc/access.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <array>

#include <absl/strings/escaping.h>

namespace oarlock {
namespace {

template <auto Free>
struct Freer {
  void operator()(auto* object) const { Free(object); }
};
using Key = std::unique_ptr<EVP_PKEY, Freer<EVP_PKEY_free>>;
using Certificate = std::unique_ptr<X509, Freer<X509_free>>;
using Buffer = std::unique_ptr<BIO, Freer<BIO_free>>;
using Extensions = std::initializer_list<std::pair<int, std::string>>;

Status LibraryError() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return Error(StatusCode::kInternal, "OpenSSL failed: ", reason != nullptr ? reason : "no reason");
}

// With no `issuer` it signs itself. Null after a failure.
Certificate Issue(const char* name, EVP_PKEY* key, X509* issuer, EVP_PKEY* issuer_key,
                  Extensions extensions) {
  constexpr int kValidDays = 3650;
  Certificate owned(X509_new());
  X509* const made = owned.get();
  if (issuer == nullptr) issuer = made;
  bool ok = made != nullptr && X509_set_version(made, X509_VERSION_3) == 1 &&
            ASN1_INTEGER_set(X509_get_serialNumber(made), issuer == made ? 1 : 2) == 1 &&
            // The hosts' clocks may differ.
            X509_time_adj_ex(X509_getm_notBefore(made), -1, 0, nullptr) != nullptr &&
            X509_time_adj_ex(X509_getm_notAfter(made), kValidDays, 0, nullptr) != nullptr &&
            X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                       reinterpret_cast<const uint8_t*>(name), -1, -1, 0) == 1 &&
            X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1 &&
            X509_set_pubkey(made, key) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, Freer<X509_EXTENSION_free>> extension(
        ok ? X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()) : nullptr);
    ok = extension != nullptr && X509_add_ext(made, extension.get(), -1) == 1;
  }
  return ok && X509_sign(made, issuer_key, EVP_sha256()) > 0 ? std::move(owned) : nullptr;
}

template <typename Write>
std::string Pem(Write write) {
  const Buffer buffer(BIO_new(BIO_s_mem()));
  write(buffer.get());
  std::string text(BIO_ctrl_pending(buffer.get()), '\0');
  BIO_read(buffer.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

Buffer Reading(const std::string& text) {
  return Buffer(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Or OpenSSL would ask for it on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*is_writing*/, void* /*data*/) { return -1; }

Certificate ReadCertificate(const Buffer& buffer) {
  return Certificate(PEM_read_bio_X509(buffer.get(), nullptr, NoPassphrase, nullptr));
}

}  // namespace

StatusOr<TlsIdentity> MakeTlsIdentity() {
  const Key authority_key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  if (authority_key == nullptr || key == nullptr) return LibraryError();
  const Certificate authority =
      Issue("oarlock job", authority_key.get(), nullptr, authority_key.get(),
            {{NID_basic_constraints, "critical,CA:TRUE"},
             {NID_key_usage, "critical,keyCertSign"},
             {NID_subject_key_identifier, "hash"}});
  if (authority == nullptr) return LibraryError();
  const Certificate own = Issue(kCertifiedName, key.get(), authority.get(), authority_key.get(),
                                {{NID_key_usage, "critical,digitalSignature"},
                                 {NID_ext_key_usage, "serverAuth,clientAuth"},
                                 {NID_authority_key_identifier, "keyid"},
                                 {NID_subject_alt_name, Cat("DNS:", kCertifiedName)}});
  if (own == nullptr) return LibraryError();
  return TlsIdentity{Pem([&](BIO* out) { PEM_write_bio_X509(out, authority.get()); }),
                     Pem([&](BIO* out) { PEM_write_bio_X509(out, own.get()); }), Pem([&](BIO* out) {
                       PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr,
                                                nullptr);
                     })};
}

Status CheckTlsIdentity(const TlsIdentity& identity) {
  const Key key(
      PEM_read_bio_PrivateKey(Reading(identity.key).get(), nullptr, NoPassphrase, nullptr));
  if (key == nullptr) return Mistake("the key is not PEM, or has a passphrase");
  const Buffer chain = Reading(identity.certificate);
  const Certificate own = ReadCertificate(chain);
  if (own == nullptr) return Mistake("the certificate is not PEM");
  if (X509_check_private_key(own.get(), key.get()) != 1)
    return Mistake("the key is not the certificate's");
  if (X509_check_host(own.get(), kCertifiedName, 0, 0, nullptr) != 1)
    return Mistake("the certificate must be for the DNS name ", kCertifiedName);
  const std::unique_ptr<X509_STORE, Freer<X509_STORE_free>> trusted(X509_STORE_new());
  const Buffer authorities = Reading(identity.authority);
  for (const Buffer* buffer : {&chain, &authorities}) {
    while (const Certificate next = ReadCertificate(*buffer))
      X509_STORE_add_cert(trusted.get(), next.get());
  }
  ERR_clear_error();
  const std::unique_ptr<X509_STORE_CTX, Freer<X509_STORE_CTX_free>> check(X509_STORE_CTX_new());
  if (X509_STORE_CTX_init(check.get(), trusted.get(), own.get(), nullptr) != 1)
    return LibraryError();
  if (X509_verify_cert(check.get()) == 1) return OkStatus();
  return Mistake("the authority does not vouch for the certificate: ",
                 X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())));
}

StatusOr<std::string> JobSecret::Make() {
  std::array<uint8_t, 32> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) return LibraryError();
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

bool JobSecret::Matches(std::string_view text) const {
  const std::string own = Get();
  return !own.empty() && own.size() == text.size() &&
         CRYPTO_memcmp(own.data(), text.data(), own.size()) == 0;
}

}  // namespace oarlock
