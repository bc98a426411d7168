// The memory that all connections' buffers of one direction share. Once it is spent, each may still
// hold a little, so that those which are stalled cannot stop the others.
#pragma once

#include <cstddef>

namespace picket::packet {

class Budget {
 public:
  static constexpr size_t kUsual = size_t{64} << 20;
  static constexpr size_t kGranted = size_t{16} * 1024;

  // One buffer's part of it.
  class Share {
   public:
    explicit Share(Budget& budget) : budget_(budget) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { Set(0); }

    void Set(size_t bytes) {
      budget_.used_ += bytes - bytes_;
      bytes_ = bytes;
    }
    size_t bytes() const { return bytes_; }
    bool spent() const { return budget_.used_ >= budget_.limit_; }
    bool ample() const { return budget_.used_ < budget_.limit_ / 2; }

   private:
    Budget& budget_;
    size_t bytes_ = 0;
  };

  void SetLimit(size_t bytes) { limit_ = bytes; }

 private:
  size_t limit_ = kUsual;
  size_t used_ = 0;
};

}  // namespace picket::packet
