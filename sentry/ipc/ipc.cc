#include "sentry/ipc/ipc.h"

#include <sstream>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/strings.h"

namespace picket::sentry {
namespace {

// Each file of /proc/sys, and the limits that it holds.
template <typename Sets, typename Messages, typename Queues>
auto LimitFiles(Sets& sets, Messages& messages, Queues& queues) {
  return std::map<std::string, std::vector<decltype(&sets.sets)>>{
      {"kernel/sem", {&sets.in_set, &sets.in_all, &sets.operations, &sets.sets}},
      {"kernel/msgmax", {&messages.message_size}},
      {"kernel/msgmnb", {&messages.queue_size}},
      {"kernel/msgmni", {&messages.queues}},
      {"fs/mqueue/msg_default", {&queues.default_messages}},
      {"fs/mqueue/msg_max", {&queues.messages}},
      {"fs/mqueue/msgsize_default", {&queues.default_message_size}},
      {"fs/mqueue/msgsize_max", {&queues.message_size}},
      {"fs/mqueue/queues_max", {&queues.queues}}};
}

std::string OwnersText(const ipc_perm& object) {
  return absl::StrFormat("%5u %5u %5u %5u", object.uid, object.gid, object.cuid, object.cgid);
}

std::string LeadingText(const IpcObject& object) {
  return absl::StrFormat("%10d %10d  %4o", object.permissions.__key, object.id,
                         object.permissions.mode);
}

}  // namespace

Ipc::Ipc(const std::map<std::string, std::string>& sysctls) {
  for (const auto& [path, limits] :
       LimitFiles(semaphores_.limits, messages_.limits, posix_queues_.limits)) {
    const auto given = sysctls.find(path);
    if (given == sysctls.end()) continue;
    std::istringstream numbers(given->second);
    for (int* limit : limits) {
      if (int number = 0; numbers >> number && number >= 0) *limit = number;
    }
  }
}

std::map<std::string, std::string> Ipc::Limits() const {
  std::map<std::string, std::string> texts = {{"kernel/shmall", Cat(Segments::MaxPages())},
                                              {"kernel/shmmax", Cat(Segments::MaxBytes())},
                                              {"kernel/shmmni", Cat(Segments::kMaxCount)}};
  for (const auto& [path, limits] :
       LimitFiles(semaphores_.limits, messages_.limits, posix_queues_.limits)) {
    texts[path] = absl::StrJoin(limits, "\t", absl::DereferenceFormatter());
  }
  return texts;
}

std::string Ipc::SegmentsText() {
  std::string text =
      "       key      shmid perms                  size  cpid  lpid nattch   uid   gid  cuid  cgid"
      "      atime      dtime      ctime                   rss                  swap\n";
  for (const auto& [id, status] : segments_.List()) {
    // Linux counts resident pages only for all segments together, or in this very file.
    text += absl::StrFormat("%s %21u %5d %5d  %5u %s %10d %10d %10d %21d %21d\n",
                            LeadingText({id, status.shm_perm}), status.shm_segsz, status.shm_cpid,
                            status.shm_lpid, status.shm_nattch, OwnersText(status.shm_perm),
                            status.shm_atime, status.shm_dtime, status.shm_ctime, 0, 0);
  }
  return text;
}

std::string Ipc::SemaphoresText() const {
  std::string text =
      "       key      semid perms      nsems   uid   gid  cuid  cgid      otime      ctime\n";
  for (const auto& [slot, set] : semaphores_.table().slots()) {
    text += absl::StrFormat("%s %10u %s %10d %10d\n", LeadingText(*set), set->members.size(),
                            OwnersText(set->permissions), set->operated, set->changed);
  }
  return text;
}

std::string Ipc::MessagesText() const {
  std::string text =
      "       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid  cuid  cgid"
      "      stime      rtime      ctime\n";
  for (const auto& [slot, queue] : messages_.table().slots()) {
    text += absl::StrFormat("%s  %10u %10u %5d %5d %s %10d %10d %10d\n", LeadingText(*queue),
                            queue->bytes, queue->messages.size(), queue->last_sender,
                            queue->last_receiver, OwnersText(queue->permissions), queue->sent,
                            queue->received, queue->changed);
  }
  return text;
}

}  // namespace picket::sentry
