#include "server/tokens.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/escaping.h"

namespace picket::server {
namespace {

const unsigned char* BytesOf(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace

std::string RandomWord(size_t length) {
  constexpr std::string_view kAlphabet = "abcdefghijklmnopqrstuvwxyz234567";
  std::string word(length, '\0');
  if (getentropy(word.data(), length) != 0) abort();  // It cannot fail for so few bytes.
  for (char& letter : word)
    letter = kAlphabet[static_cast<unsigned char>(letter) % kAlphabet.size()];
  return word;
}

std::string Sha256(std::string_view bytes) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(BytesOf(bytes), bytes.size(), reinterpret_cast<unsigned char*>(hash.data()));
  return hash;
}

std::string Sign(std::string_view secret, std::string_view text) {
  std::string code(SHA256_DIGEST_LENGTH, '\0');
  if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), BytesOf(text), text.size(),
           reinterpret_cast<unsigned char*>(code.data()), nullptr) == nullptr) {
    abort();  // Out of memory.
  }
  return absl::BytesToHexString(code);
}

bool AreSame(std::string_view one, std::string_view other) {
  return one.size() == other.size() && CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace picket::server
