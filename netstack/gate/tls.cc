#include "netstack/gate/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <map>
#include <set>

#include "base/status.h"
#include "base/strings.h"

namespace picket::gate {
namespace {

constexpr long kDay = 24L * 60 * 60;
constexpr long kAuthorityLife = 3650 * kDay;
constexpr long kLeafLife = 397 * kDay;  // The longest that browsers take.
constexpr size_t kMaxLeaves = 256;
// The certificate must fit in a message to the monitor.
constexpr size_t kMaxConstraints = 8192;
constexpr std::array<unsigned char, 9> kProtocols = {8, 'h', 't', 't', 'p', '/', '1', '.', '1'};

template <auto kFree>
struct Freed {
  void operator()(auto* object) const { kFree(object); }
};
using Key = std::unique_ptr<EVP_PKEY, Freed<EVP_PKEY_free>>;
using Certificate = std::unique_ptr<X509, Freed<X509_free>>;
using Context = std::unique_ptr<SSL_CTX, Freed<SSL_CTX_free>>;
using Ssl = std::unique_ptr<SSL, Freed<SSL_free>>;
using Extensions = std::vector<std::pair<int, std::string>>;

std::string LastError() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "an error in OpenSSL";
}

absl::Status Require(bool succeeded) {
  return succeeded ? absl::OkStatus() : absl::InternalError("cannot set up TLS: " + LastError());
}

absl::StatusOr<Key> MakeKey() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  TRY_STATUS(Require(key != nullptr));
  return key;
}

// Without its issuer, extensions and signature.
absl::StatusOr<Certificate> Draft(const std::string& title, EVP_PKEY* key, long life) {
  Certificate made(X509_new());
  uint64_t serial = 0;
  TRY_STATUS(
      Require(made && RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1));
  // Clients tell the authorities of nested sandboxes apart by name.
  const std::string name = Cat(title, " ", absl::Hex(serial));
  X509* draft = made.get();
  TRY_STATUS(Require(X509_set_version(draft, X509_VERSION_3) == 1 &&
                     ASN1_INTEGER_set_uint64(X509_get_serialNumber(draft), serial | 1) == 1 &&
                     X509_gmtime_adj(X509_getm_notBefore(draft), -kDay) != nullptr &&
                     X509_gmtime_adj(X509_getm_notAfter(draft), life - kDay) != nullptr &&
                     X509_NAME_add_entry_by_NID(
                         X509_get_subject_name(draft), NID_commonName, MBSTRING_ASC,
                         reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) == 1 &&
                     X509_set_pubkey(draft, key) == 1));
  return made;
}

absl::Status Sign(X509* draft, Extensions extensions, X509* issuer, EVP_PKEY* key) {
  TRY_STATUS(Require(X509_set_issuer_name(draft, X509_get_subject_name(issuer)) == 1));
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, draft, nullptr, nullptr, 0);
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  extensions.emplace_back(NID_authority_key_identifier, "keyid:always");
  for (const auto& [id, text] : extensions) {
    const std::unique_ptr<X509_EXTENSION, Freed<X509_EXTENSION_free>> extension(
        X509V3_EXT_nconf_nid(nullptr, &context, id, text.c_str()));
    TRY_STATUS(Require(extension && X509_add_ext(draft, extension.get(), -1) == 1));
  }
  return Require(X509_sign(draft, key, EVP_sha256()) > 0);
}

Extensions AuthorityExtensions(const std::vector<std::string>& names) {
  Extensions extensions = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                           {NID_key_usage, "critical,keyCertSign"}};
  std::set<std::string> domains;
  for (const std::string& name : names) domains.insert(name.substr(name.starts_with('*') ? 2 : 0));
  std::string constraints = "critical,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::";
  for (const std::string& domain : domains) constraints += ",permitted;DNS:" + domain;
  if (constraints.size() <= kMaxConstraints)
    extensions.emplace_back(NID_name_constraints, constraints);
  return extensions;
}

int ChooseProtocol(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* chosen_size,
                   const unsigned char* offered, unsigned size, void* /*argument*/) {
  const int found = SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size,
                                          kProtocols.data(), kProtocols.size(), offered, size);
  // A client that then speaks something else is refused with a reason.
  return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

absl::StatusOr<Context> MakeContext(const SSL_METHOD* method) {
  Context context(SSL_CTX_new(method));
  TRY_STATUS(Require(context && SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1));
  SSL_CTX_set_security_level(context.get(), 2);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.get(), 0);
  return context;
}

absl::StatusOr<Context> MakeClientContext(const std::string& roots) {
  Context context = TRY_STATUS(MakeContext(TLS_client_method()));
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  TRY_STATUS(
      Require(SSL_CTX_set_alpn_protos(context.get(), kProtocols.data(), kProtocols.size()) == 0));
  X509_STORE* store = SSL_CTX_get_cert_store(context.get());
  // As curl does: a listed certificate is trusted even if another signed it.
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  const std::unique_ptr<BIO, Freed<BIO_free>> text(
      BIO_new_mem_buf(roots.data(), static_cast<int>(roots.size())));
  TRY_STATUS(Require(text != nullptr));
  // One that cannot be read must not hide those after it.
  for (size_t left = 0; left != BIO_ctrl_pending(text.get());) {
    left = BIO_ctrl_pending(text.get());
    const Certificate root(PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr));
    if (root) X509_STORE_add_cert(store, root.get());
  }
  ERR_clear_error();
  return context;
}

absl::StatusOr<Ssl> MakeSsl(SSL_CTX* context) {
  Ssl ssl(SSL_new(context));
  TRY_STATUS(Require(ssl != nullptr));
  SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  TRY_STATUS(Require(SSL_get_rbio(ssl.get()) != nullptr && SSL_get_wbio(ssl.get()) != nullptr));
  return ssl;
}

}  // namespace

TlsSession::~TlsSession() { SSL_free(ssl_); }

absl::Status TlsSession::Receive(std::string_view wire, std::string& plain) {
  ERR_clear_error();
  const int size = static_cast<int>(wire.size());
  if (size > 0 && BIO_write(SSL_get_rbio(ssl_), wire.data(), size) != size) return Failure();
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  int count = 0;
  while ((count = SSL_read(ssl_, record.data(), record.size())) > 0) {
    plain.append(record.data(), count);
  }
  const int why = SSL_get_error(ssl_, count);
  established_ |= SSL_is_init_finished(ssl_) == 1;
  closed_by_peer_ |= why == SSL_ERROR_ZERO_RETURN;
  return why == SSL_ERROR_WANT_READ || closed_by_peer_ ? absl::OkStatus() : Failure();
}

absl::Status TlsSession::Send(std::string_view plain) {
  ERR_clear_error();
  const int size = static_cast<int>(plain.size());
  return size == 0 || SSL_write(ssl_, plain.data(), size) == size ? absl::OkStatus() : Failure();
}

void TlsSession::Close() {
  if (established_) SSL_shutdown(ssl_);
}

void TlsSession::TakeOutput(std::string& wire) {
  BIO* output = SSL_get_wbio(ssl_);
  const size_t size = BIO_ctrl_pending(output);
  if (size == 0) return;
  wire.resize(wire.size() + size);
  BIO_read(output, wire.data() + wire.size() - size, static_cast<int>(size));
}

absl::Status TlsSession::Failure() const {
  const long verdict = SSL_get_verify_result(ssl_);
  if (verdict == X509_V_OK) return absl::UnavailableError(LastError());
  return absl::UnavailableError(
      Cat("its certificate is not trusted: ", X509_verify_cert_error_string(verdict)));
}

struct TlsAuthority::Parts {
  Key key;
  Certificate own;
  Key leaf_key;
  std::map<std::string, Certificate> leaves;
  Context server;
  // Reading the roots takes tens of milliseconds, so it waits for the first connection.
  std::string roots;
  Context client;
};

TlsAuthority::TlsAuthority() : parts_(std::make_unique<Parts>()) {}
TlsAuthority::~TlsAuthority() = default;

absl::StatusOr<std::unique_ptr<TlsAuthority>> TlsAuthority::Create(
    const std::vector<std::string>& names, std::string roots) {
  TRY_STATUS(Require(
      OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr) == 1));
  std::unique_ptr<TlsAuthority> authority(new TlsAuthority);
  Parts& parts = *authority->parts_;
  parts.roots = std::move(roots);
  parts.key = TRY_STATUS(MakeKey());
  parts.leaf_key = TRY_STATUS(MakeKey());
  parts.own = TRY_STATUS(Draft("Picket sandbox authority", parts.key.get(), kAuthorityLife));
  TRY_STATUS(Sign(parts.own.get(), AuthorityExtensions(names), parts.own.get(), parts.key.get()));
  parts.server = TRY_STATUS(MakeContext(TLS_server_method()));
  SSL_CTX_set_alpn_select_cb(parts.server.get(), ChooseProtocol, nullptr);

  unsigned char* bytes = nullptr;
  const int size = i2d_X509(parts.own.get(), &bytes);
  TRY_STATUS(Require(size > 0));
  authority->certificate_.assign(bytes, bytes + size);
  OPENSSL_free(bytes);
  return authority;
}

absl::StatusOr<std::unique_ptr<TlsSession>> TlsAuthority::Accept(const std::string& name) {
  Parts& parts = *parts_;
  if (!parts.leaves.contains(name)) {
    Certificate leaf = TRY_STATUS(Draft("Picket gate", parts.leaf_key.get(), kLeafLife));
    TRY_STATUS(Sign(leaf.get(),
                    {{NID_basic_constraints, "critical,CA:FALSE"},
                     {NID_key_usage, "critical,digitalSignature"},
                     {NID_ext_key_usage, "serverAuth"},
                     {NID_subject_alt_name, "DNS:" + name}},
                    parts.own.get(), parts.key.get()));
    if (parts.leaves.size() == kMaxLeaves) parts.leaves.clear();
    parts.leaves[name] = std::move(leaf);
  }
  Ssl ssl = TRY_STATUS(MakeSsl(parts.server.get()));
  TRY_STATUS(Require(SSL_use_certificate(ssl.get(), parts.leaves[name].get()) == 1 &&
                     SSL_use_PrivateKey(ssl.get(), parts.leaf_key.get()) == 1));
  SSL_set_accept_state(ssl.get());
  return std::make_unique<TlsSession>(ssl.release());
}

absl::StatusOr<std::unique_ptr<TlsSession>> TlsAuthority::Connect(const std::string& name) {
  if (!parts_->client) parts_->client = TRY_STATUS(MakeClientContext(parts_->roots));
  Ssl ssl = TRY_STATUS(MakeSsl(parts_->client.get()));
  SSL_set_hostflags(ssl.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  TRY_STATUS(Require(SSL_set_tlsext_host_name(ssl.get(), name.c_str()) == 1 &&
                     SSL_set1_host(ssl.get(), name.c_str()) == 1));
  SSL_set_connect_state(ssl.get());
  return std::make_unique<TlsSession>(ssl.release());
}

}  // namespace picket::gate
