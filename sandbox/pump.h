// Copies one stream on a thread of its own.
//
// The caller's descriptors are shared with other programs, so they cannot be made non-blocking,
// and poll does not promise that a large write will not block. A thread can simply block, and is
// brought back with a signal: SIGURG, for which this installs an empty handler.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"
#include "policy/masker.h"

namespace picket::sandbox {

class Pump {
 public:
  // The functions are called on the pump's thread.
  struct Options {
    // Both are closed when the copying ends, so that the end passes on in either direction.
    OwnedFd from;
    OwnedFd to;
    // What to write in place of each piece read. The end of `from` is an empty piece.
    std::function<std::string(std::string_view)> filter;
    // Sees each piece as it was read.
    std::function<void(std::string_view)> tap;
    // Returns the start of each piece that may be written. If that is not all, the copying ends.
    std::function<std::string_view(std::string_view)> admit;
    // While this is false, `from` is left for others to read.
    std::function<bool()> may_read;
    // `from` is a terminal, where input may follow an end of file.
    bool until_hangup = false;
    // Applied before `filter`. If `from` is a terminal, what it holds back is given up after a
    // short silence, since a person may be waiting to see it.
    const policy::Masker* masker = nullptr;
  };

  struct Summary {
    uint64_t read = 0;
    uint64_t written = 0;
    std::optional<Errno> read_error;
    std::optional<Errno> write_error;  // EPIPE if the reader has gone.
  };

  static Result<std::unique_ptr<Pump>> Start(Options options);
  Pump(const Pump&) = delete;
  Pump& operator=(const Pump&) = delete;
  ~Pump() { Stop(); }

  // Readable once the copying has ended.
  int done_fd() const { return done_.get(); }
  bool done() const;
  // Whether it holds bytes that it has not written yet.
  bool busy() const { return busy_; }

  // While it is held it neither reads nor writes, from the moment that this returns.
  void Hold(bool held);
  // Ends the copying once nothing is left to read, even if more might come.
  void Drain();
  // Ends the copying wherever it is. May be called again.
  const Summary& Stop();

 private:
  Pump(Options options, OwnedFd done) : options_(std::move(options)), done_(std::move(done)) {}

  static void* Main(void* self);
  void Copy();
  // The events of `from`, or nothing if the copying is to end.
  std::optional<int> AwaitInput();
  // These return false if the copying is to end.
  bool Pass(std::string_view piece);
  bool PassMasked(policy::MaskingStream& masking, std::string_view piece);
  bool Write(std::string_view bytes);
  // False if the copying is to end.
  bool AwaitRelease();

  // The thread's own, until it is joined.
  Options options_;
  Summary summary_;

  OwnedFd done_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> draining_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> held_ = false;
  std::atomic<bool> resting_ = false;  // It will look at `held_` again before it goes on.
  std::optional<pthread_t> thread_;
};

// Waits up to `milliseconds` (-1: for ever) for one descriptor. Returns its events, or 0.
int PollOne(int fd, short events, int milliseconds);

}  // namespace picket::sandbox
