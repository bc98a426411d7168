#include "sandbox/audit_chain.h"

// The newer interface would bring most of OpenSSL, and its configuration, into every start.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <array>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "fs/changes/content.h"

namespace picket::sandbox {
namespace {

constexpr std::string_view kBefore = R"(,"hash":")";
constexpr std::string_view kAfter = R"("})";
constexpr size_t kDigits = size_t{2} * SHA256_DIGEST_LENGTH;
constexpr size_t kSealSize = kBefore.size() + kDigits + kAfter.size();
constexpr size_t kMaxLine = size_t{16} << 20;
constexpr std::string_view kUnreadable = "cannot read the audit log";

// Empty if it states none.
std::string_view StatedHash(std::string_view line) {
  if (line.size() < kSealSize || !line.ends_with(kAfter)) return {};
  const std::string_view seal = line.substr(line.size() - kSealSize);
  return seal.starts_with(kBefore) ? seal.substr(kBefore.size(), kDigits) : std::string_view();
}

}  // namespace

std::string Sha256Hex(std::string_view first, std::string_view second) {
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, first.data(), first.size());
  SHA256_Update(&context, second.data(), second.size());
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256_Final(digest.data(), &context);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

absl::StatusOr<AuditChain> AuditChain::AtEndOf(int file) {
  AuditChain chain;
  const uint64_t size = TRY_STATUS(Explain(fs::changes::SizeOf(file), kUnreadable));
  if (size == 0) return chain;
  if (size > kSealSize) {
    chain.head_ = StatedHash(TRY_STATUS(
        Explain(fs::changes::ReadPiece(file, size - kSealSize - 1, kSealSize), kUnreadable)));
    if (!chain.head_.empty()) return chain;
  }
  TRY_STATUS(ForEachLine(file, [&chain](std::string_view line) {
    chain.Follow(line);
    return absl::OkStatus();
  }));
  return chain;
}

void AuditChain::Seal(std::string_view open_object, std::string& lines) {
  head_ = Sha256Hex(head_, open_object);
  lines.append(open_object).append(kBefore).append(head_).append(kAfter).push_back('\n');
}

AuditChain::Link AuditChain::Follow(std::string_view line) {
  const std::string_view stated = StatedHash(line);
  head_ = Sha256Hex(head_, line.substr(0, line.size() - (stated.empty() ? 0 : kSealSize)));
  if (stated.empty()) return Link::kUnstated;
  return std::exchange(head_, stated) == stated ? Link::kSound : Link::kBroken;
}

absl::Status ForEachLine(int file, absl::FunctionRef<absl::Status(std::string_view)> take) {
  std::string line;
  for (uint64_t offset = 0;;) {
    const std::string piece =
        TRY_STATUS(Explain(fs::changes::ReadPiece(file, offset), kUnreadable));
    if (piece.empty()) return absl::OkStatus();
    offset += piece.size();
    std::string_view rest = piece;
    for (size_t end = 0; (end = rest.find('\n')) != rest.npos; rest.remove_prefix(end + 1)) {
      line.append(rest.substr(0, std::min(end, kMaxLine - line.size())));
      TRY_STATUS(take(line));
      line.clear();
    }
    line.append(rest.substr(0, kMaxLine - line.size()));
  }
}

}  // namespace picket::sandbox
