#include "server/http/parser.h"

#include <boost/beast/http/basic_parser.hpp>

#include "absl/strings/ascii.h"

namespace picket::server {

namespace http = boost::beast::http;

class RequestParser::Beast final : public http::basic_parser<true> {
 public:
  RequestHead head;
  std::string body;

 private:
  using Error = boost::beast::error_code;
  using Text = std::string_view;

  void on_request_impl(http::verb, Text method, Text target, int, Error&) override {
    head = {std::string(method), std::string(target)};
  }
  void on_response_impl(int, Text, int, Error&) override {}
  void on_field_impl(http::field, Text name, Text value, Error&) override {
    if (!has_head_) head.headers.emplace_back(absl::AsciiStrToLower(std::string(name)), value);
  }
  void on_header_impl(Error&) override { has_head_ = true; }
  void on_body_init_impl(const boost::optional<uint64_t>&, Error&) override {}
  size_t on_body_impl(Text piece, Error&) override {
    body += piece;
    return piece.size();
  }
  void on_chunk_header_impl(uint64_t, Text, Error&) override {}
  size_t on_chunk_body_impl(uint64_t, Text piece, Error& error) override {
    return on_body_impl(piece, error);
  }
  void on_finish_impl(Error&) override {}

  bool has_head_ = false;  // Later fields are trailers.
};

std::string RequestHead::Header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (key == name) return value;
  }
  return "";
}

RequestParser::RequestParser() : beast_(std::make_unique<Beast>()) {
  beast_->header_limit(kMaxHead);
  beast_->body_limit(UINT64_MAX);  // Its reader has the limit.
}

RequestParser::~RequestParser() = default;

absl::StatusOr<size_t> RequestParser::Put(std::string_view bytes) {
  const bool had_head = has_head();
  boost::beast::error_code error;
  const size_t used = beast_->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
  if (error == http::error::header_limit) {
    return absl::OutOfRangeError("the request's headers are larger than 32 KiB");
  }
  if (error && error != http::error::need_more) {
    return absl::InvalidArgumentError("the request is not HTTP/1: " + error.message());
  }
  if (!had_head && has_head()) {
    beast_->head.keep_alive = beast_->keep_alive();
    if (!beast_->chunked()) beast_->head.length = beast_->content_length().value_or(0);
  }
  return used;
}

bool RequestParser::has_head() const { return beast_->is_header_done(); }
bool RequestParser::done() const { return beast_->is_done(); }
const RequestHead& RequestParser::head() const { return beast_->head; }
std::string RequestParser::TakeBody() { return std::exchange(beast_->body, {}); }

}  // namespace picket::server
