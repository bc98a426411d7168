// System V semaphores and messages, and POSIX queues. Run natively, these are the host's, so each
// is private or named after the process, and is removed.

#include <mqueue.h>
#include <poll.h>
#include <sys/msg.h>
#include <sys/sem.h>

#include <array>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/identity.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

int Operate(int id, std::vector<sembuf> operations, const timespec* timeout = nullptr) {
  return semtimedop(id, operations.data(), operations.size(), timeout);
}

std::string Values(int id) {
  std::array<uint16_t, 2> values{};
  return semctl(id, 0, GETALL, values.data()) < 0 ? Error()
                                                  : Join({Outcome(values[0]), Outcome(values[1])});
}

void AwaitCount(int id, int member, int command, int count) {
  while (MUST(semctl(id, member, command)) != count) usleep(1000);
}

PROBE(semaphores) {
  SHOW(semget(IPC_PRIVATE, 0, 0600));
  SHOW(semget(IPC_PRIVATE, -1, 0600));
  const int id = MUST(semget(IPC_PRIVATE, 2, 0600));
  SHOW(semctl(id, 1, SETVAL, 32768));
  SHOW(semctl(id, 2, SETVAL, 1));
  SHOW(semctl(id, 1, SETVAL, 32767));
  SHOW(Operate(id, {}));
  SHOW(Operate(id, {{2, 1, 0}}));
  SHOW(Operate(id, {{0, 1, 0}, {1, 1, 0}}));
  SHOW(Operate(id, {{1, -7, 0}, {0, -1, IPC_NOWAIT}}));
  SHOW(Values(id));
  SHOW(Operate(id, {{0, 2, 0}, {0, -1, 0}, {1, -32767, 0}, {1, 0, 0}}));
  SHOW(Values(id));
  SHOW(semctl(id, 0, GETPID) == getpid());
  const timespec soon{0, 20'000'000};
  const timespec wrong{0, -1};
  SHOW(Operate(id, {{0, 0, 0}}, &soon));
  SHOW(Operate(id, {{0, 0, 0}}, &wrong));
  {
    const Ticker ticker(SA_RESTART);
    SHOW(Operate(id, {{0, 0, 0}}));
  }
  SHOW(Operate(id, {{0, 0, 0}}, &soon));
  semid_ds status{};
  SHOW(semctl(id, 0, IPC_STAT, &status));
  SHOW(Join(
      {Octal(status.sem_perm.mode), Outcome(status.sem_nsems), Outcome(status.sem_otime != 0)}));
  SHOW(semctl(id, 0, IPC_RMID));
  SHOW(Values(id));
}

PROBE(semaphores_wake_and_undo) {
  const int id = MUST(semget(IPC_PRIVATE, 2, 0600));
  const pid_t taker = Fork([id] { _exit(Operate(id, {{0, -2, 0}, {1, 5, SEM_UNDO}, {0, 1, 0}})); });
  AwaitCount(id, 0, GETNCNT, 1);
  SHOW(Operate(id, {{0, 1, 0}}));
  SHOW(semctl(id, 0, GETNCNT));
  SHOW(Operate(id, {{0, 1, 0}}));
  SHOW(Wait(taker));
  SHOW(Values(id));
  // A zero that passes at once still counts.
  const pid_t watcher = Fork([id] { _exit(Operate(id, {{0, 0, 0}})); });
  AwaitCount(id, 0, GETZCNT, 1);
  MUST(Operate(id, {{0, -1, 0}}));
  MUST(Operate(id, {{0, 1, 0}}));
  SHOW(Wait(watcher));

  const pid_t holder = Fork([id] { Operate(id, {{0, -1, SEM_UNDO}}), Operate(id, {{1, -1, 0}}); });
  AwaitCount(id, 1, GETNCNT, 1);
  MUST(kill(holder, SIGKILL));
  SHOW(Operate(id, {{0, -1, 0}}));
  SHOW(Wait(holder));
  const pid_t orphan = Fork([id] { SHOW(Operate(id, {{1, -1, 0}})); });
  AwaitCount(id, 1, GETNCNT, 1);
  MUST(semctl(id, 0, IPC_RMID));
  Report({__FILE__, __LINE__, "child"}, Wait(orphan));
}

struct Letter {
  long type;
  std::array<char, 16> text;
};

int Send(int id, long type, const std::string& text, int flags = 0) {
  Letter letter{type};
  return msgsnd(id, &letter, text.copy(letter.text.data(), letter.text.size()), flags);
}

std::string Receive(int id, long type, int flags = IPC_NOWAIT, size_t room = 16) {
  Letter letter{};
  const ssize_t size = msgrcv(id, &letter, room, type, flags);
  return size < 0 ? Error() : Join({Outcome(letter.type), std::string(letter.text.data(), size)});
}

PROBE(messages) {
  const int id = MUST(msgget(IPC_PRIVATE, 0600));
  SHOW(Send(id, 0, "none"));
  for (const long type : {3, 1, 2, 1, 5}) MUST(Send(id, type, "type" + std::to_string(type)));
  SHOW(Receive(id, 4));
  SHOW(Receive(id, 2, 0, 2));
  SHOW(Receive(id, 2, MSG_NOERROR, 2));
  SHOW(Receive(id, -3));
  SHOW(Receive(id, 3, MSG_EXCEPT));
  SHOW(Receive(id, 0));
  msqid_ds status{};
  SHOW(msgctl(id, IPC_STAT, &status));
  SHOW(Join({Outcome(status.msg_qnum), Outcome(status.__msg_cbytes),
             Outcome(status.msg_lrpid == getpid())}));
  status.msg_qbytes = 8;
  SHOW(msgctl(id, IPC_SET, &status));
  SHOW(Send(id, 7, "large", IPC_NOWAIT));
  const pid_t sender = Fork([id] { _exit(Send(id, 7, "large")); });
  SHOW(Receive(id, 5));
  SHOW(Receive(id, 7, 0));
  SHOW(Wait(sender));
  {
    const Ticker ticker(SA_RESTART);
    SHOW(Receive(id, 0, 0));
  }
  SHOW(msgctl(id, IPC_RMID, nullptr));
  SHOW(Receive(id, 0));
}

PROBE(root_ipc_owners) {
  const int set = MUST(semget(IPC_PRIVATE, 2, 0604));
  const int queue = MUST(msgget(IPC_PRIVATE, 0602));
  InChild([=] {
    Become(kAlice, kStaff);
    SHOW(Values(set));
    SHOW(Operate(set, {{0, 0, 0}}));
    SHOW(Operate(set, {{0, 1, 0}}));
    SHOW(semctl(set, 0, IPC_RMID));
    SHOW(Send(queue, 1, "hello"));
    SHOW(Receive(queue, 0));
    SHOW(msgctl(queue, IPC_RMID, nullptr));
  });
  SHOW(Receive(queue, 0));
  SHOW(semctl(set, 0, IPC_RMID));
  SHOW(msgctl(queue, IPC_RMID, nullptr));
}

// One that holds two messages of 8 bytes, open in each way, and already unlinked.
struct Queue {
  Queue() {
    const std::string name = "/picket-probe-" + std::to_string(getpid());
    mq_attr shape{.mq_maxmsg = 0, .mq_msgsize = 8};
    SHOW(mq_open(name.c_str(), O_RDONLY));
    SHOW(mq_open(name.c_str(), O_CREAT | O_RDWR, 0666, &shape));
    shape.mq_maxmsg = 2;
    both = MUST(mq_open(name.c_str(), O_CREAT | O_RDWR, 0666, &shape));
    reader = MUST(mq_open(name.c_str(), O_RDONLY | O_NONBLOCK));
    SHOW(mq_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR, 0666, &shape));
    SHOW(mq_unlink(name.c_str()));
    SHOW(mq_unlink(name.c_str()));
  }

  std::string Events() const {
    pollfd request{both, POLLIN | POLLOUT};
    MUST(poll(&request, 1, 0));
    return Hex(request.revents);
  }

  mqd_t both;
  mqd_t reader;
};

std::string Take(mqd_t queue, size_t room = 8, const timespec* deadline = nullptr) {
  std::array<char, 8> text{};
  unsigned priority = 0;
  const long size = syscall(SYS_mq_timedreceive, queue, text.data(), room, &priority, deadline);
  return size < 0 ? Error() : Join({Outcome(priority), std::string(text.data(), size)});
}

PROBE(posix_queues) {
  const Queue queue;
  SHOW(Octal(StatusOf(queue.both).st_mode));
  SHOW(fcntl(queue.both, F_GETFD));
  SHOW(queue.Events());
  SHOW(Take(queue.reader));
  const timespec past{1, 0};
  SHOW(Take(queue.both, 8, &past));
  SHOW(mq_send(queue.reader, "x", 1, 0));
  SHOW(mq_send(queue.both, "too long!", 9, 0));
  SHOW(mq_send(queue.both, "x", 1, 32768));
  SHOW(mq_send(queue.both, "low", 3, 1));
  SHOW(queue.Events());
  SHOW(mq_send(queue.both, "high", 4, 9));
  SHOW(queue.Events());
  SHOW(mq_timedsend(queue.both, "x", 1, 0, &past));
  SHOW(Take(queue.both, 7));
  const pid_t sender = Fork([&] { _exit(mq_send(queue.both, "late", 4, 1)); });
  for (int round = 0; round < 3; ++round) SHOW(Take(queue.both));
  SHOW(Wait(sender));
  {
    const Ticker ticker(0);
    SHOW(Take(queue.both));
  }
  mq_attr before{};
  const mq_attr blocking{};
  SHOW(mq_setattr(queue.reader, &blocking, &before));
  SHOW(Join({Hex(before.mq_flags), Outcome(before.mq_maxmsg), Outcome(before.mq_msgsize),
             Outcome(before.mq_curmsgs)}));
  SHOW(Take(queue.reader, 8, &past));
  SHOW(Take(STDOUT_FILENO));
}

PROBE(posix_queues_notify) {
  const Queue queue;
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  MUST(sigprocmask(SIG_BLOCK, &signals, nullptr));
  sigevent event{
      .sigev_value = {.sival_int = 7}, .sigev_signo = SIGUSR1, .sigev_notify = SIGEV_SIGNAL};
  InChild([&] { SHOW(mq_notify(queue.both, &event)); });
  SHOW(mq_notify(queue.both, &event));
  SHOW(mq_notify(queue.both, &event));
  const pid_t sender = Fork([&] { mq_send(queue.both, "x", 1, 0); });
  siginfo_t info{};
  SHOW(sigwaitinfo(&signals, &info));
  SHOW(Join({Hex(info.si_code), Outcome(info.si_int), Outcome(info.si_pid == sender)}));
  SHOW(Take(queue.both));

  Event called;
  event = {.sigev_value = {.sival_ptr = &called}, .sigev_notify = SIGEV_THREAD};
  event.sigev_notify_function = [](sigval value) { static_cast<Event*>(value.sival_ptr)->Post(); };
  SHOW(mq_notify(queue.both, &event));
  SHOW(called.PostedSoon());
  SHOW(mq_send(queue.both, "y", 1, 0));
  called.Await();
}

}  // namespace
}  // namespace picket::probes
