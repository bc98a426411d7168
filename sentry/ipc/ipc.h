// The sandbox's System V and POSIX IPC objects. It belongs to the kernel's lock.
//
// Semaphores and messages are the sentry's own, so the guest reaches none of the host's code for
// them. Their calls come by ptrace stops: those are in order with exits, which undo semaphores.
#pragma once

#include <map>
#include <string>

#include "sentry/ipc/messages.h"
#include "sentry/ipc/posix_queues.h"
#include "sentry/ipc/segments.h"
#include "sentry/ipc/semaphores.h"

namespace picket::sentry {

class Ipc {
 public:
  // `sysctls` may replace the limits.
  explicit Ipc(const std::map<std::string, std::string>& sysctls);

  Segments& segments() { return segments_; }
  Semaphores& semaphores() { return semaphores_; }
  MessageQueues& messages() { return messages_; }
  PosixQueues& posix_queues() { return posix_queues_; }

  // The files of /proc/sys that give the limits, by path beneath it.
  std::map<std::string, std::string> Limits() const;
  // Those of /proc/sysvipc.
  std::string SegmentsText();
  std::string SemaphoresText() const;
  std::string MessagesText() const;

 private:
  Segments segments_;
  Semaphores semaphores_;
  MessageQueues messages_;
  PosixQueues posix_queues_;
};

}  // namespace picket::sentry
