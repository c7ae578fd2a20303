#include "server/rpc/certificate.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

namespace vla {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string Drain(const Owned<BIO>& buffer) {
  std::string text(BIO_ctrl_pending(buffer.get()), '\0');
  BIO_read(buffer.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

}  // namespace

absl::StatusOr<Certificate> MakeCertificate() {
  constexpr int kDays = 36'500;
  const Owned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
                            EVP_PKEY_free);
  const Owned<X509> owned(X509_new(), X509_free);
  const Owned<X509_EXTENSION> names(
      X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name,
                          absl::StrCat("DNS:", kCertificateName).c_str()),
      X509_EXTENSION_free);
  const Owned<BIO> certificate_text(BIO_new(BIO_s_mem()), BIO_free_all);
  const Owned<BIO> key_text(BIO_new(BIO_s_mem()), BIO_free_all);
  X509* certificate = owned.get();
  X509_NAME* subject = X509_get_subject_name(certificate);
  const bool made =
      key && X509_set_version(certificate, X509_VERSION_3) &&
      ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
      // From yesterday, for hosts whose clocks are behind.
      X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) &&
      X509_time_adj_ex(X509_getm_notAfter(certificate), kDays, 0, nullptr) &&
      X509_NAME_add_entry_by_txt(
          subject, "CN", MBSTRING_ASC,
          reinterpret_cast<const unsigned char*>(kCertificateName), -1, -1,
          0) &&
      X509_set_issuer_name(certificate, subject) &&
      X509_set_pubkey(certificate, key.get()) &&
      X509_add_ext(certificate, names.get(), -1) &&
      X509_sign(certificate, key.get(), EVP_sha256()) &&
      PEM_write_bio_X509(certificate_text.get(), certificate) &&
      PEM_write_bio_PrivateKey(key_text.get(), key.get(), nullptr, nullptr, 0,
                               nullptr, nullptr);
  if (!made) return absl::InternalError("OpenSSL cannot make a certificate");
  return Certificate{Drain(certificate_text), Drain(key_text)};
}

bool KeyFits(const Certificate& pair) {
  const auto open = [](const std::string& text) {
    return Owned<BIO>(
        BIO_new_mem_buf(text.data(), static_cast<int>(text.size())),
        BIO_free_all);
  };
  // Or OpenSSL would ask the terminal for an encrypted key's password.
  std::string password;
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(open(pair.key).get(), nullptr, nullptr,
                              password.data()),
      EVP_PKEY_free);
  const Owned<X509> certificate(PEM_read_bio_X509(open(pair.certificate).get(),
                                                  nullptr, nullptr, nullptr),
                                X509_free);
  return key && certificate &&
         X509_check_private_key(certificate.get(), key.get()) == 1;
}

absl::StatusOr<Certificate> EnsureCertificate(const Home& home) {
  if (!Exists(home.certificate_file())) {
    VLA_ASSIGN_OR_RETURN(const Certificate made, MakeCertificate());
    VLA_RETURN_IF_ERROR(WriteFileAtomically(home.key_file(), made.key, 0600));
    VLA_RETURN_IF_ERROR(
        WriteFileAtomically(home.certificate_file(), made.certificate));
  }
  Certificate stored;
  VLA_ASSIGN_OR_RETURN(stored.certificate,
                       ReadFile(home.certificate_file(), 1 << 20));
  VLA_ASSIGN_OR_RETURN(stored.key, ReadFile(home.key_file(), 1 << 20));
  return stored;
}

}  // namespace vla
