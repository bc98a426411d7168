// A guest's DNS query, and the answer to it. Pure. The query is hostile: nothing of it but the name
// and the type is ever passed on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "netstack/info/interfaces.h"

namespace picket::netstack::dns {

// Where the guest finds its resolver, over UDP and TCP.
inline constexpr info::Address kResolverAddress{AF_INET, {127, 0, 0, 53}};
inline constexpr std::string_view kResolverAddressText = "127.0.0.53";
inline constexpr uint16_t kResolverPort = 53;

// No query that is longer needs to be read, and no answer is longer.
inline constexpr size_t kMaxMessage = 1232;

inline constexpr uint16_t kTypeA = 1;
inline constexpr uint16_t kTypeAaaa = 28;

enum class Rcode : uint8_t {
  kNoError = 0,
  kFormatError = 1,
  kServerFailure = 2,
  kNoSuchName = 3,
  kNotImplemented = 4,
  kRefused = 5,
  kBadVersion = 16,
};

struct Query {
  // Unless this is kNoError, `name` is empty: look nothing up, and reply with BuildError(fault).
  Rcode fault = Rcode::kNoError;
  // Labels of lower-case letters, digits, '-' and '_', joined by dots, with none at the end. At
  // most 253 characters.
  std::string name;
  uint16_t type = 0;

  // What the reply must echo or respect.
  uint16_t id = 0;
  uint16_t flags = 0;
  std::string question;
  std::optional<uint16_t> edns_size;
};

// Returns nothing for bytes that deserve no reply: less than a header, or themselves a reply.
std::optional<Query> ParseQuery(std::string_view message);

// Answers with those of `addresses` that are of the type asked for, as many as fit. With none, it
// says that the name exists but has no such record.
std::string BuildAnswer(const Query& query, std::span<const info::Address> addresses,
                        uint32_t ttl_seconds);

std::string BuildError(const Query& query, Rcode code);

}  // namespace picket::netstack::dns
