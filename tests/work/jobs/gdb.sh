# shellcheck shell=bash
cat >program.c <<'END'
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
volatile int shared, waiting = 1;
pthread_barrier_t all;
int twice(int n) { return 2 * n; }
void* work(void* n) {
  pthread_barrier_wait(&all);
  if ((long)n == 2) shared = twice(21);
  pthread_barrier_wait(&all);
  return 0;
}
int main(int count, char** words) {
  while (count == 2 && waiting) usleep(10000);
  if (count == 3) abort();
  pthread_t threads[3];
  pthread_barrier_init(&all, 0, 3);
  for (long n = 0; n < 3; ++n) pthread_create(&threads[n], 0, work, (void*)n);
  for (long n = 0; n < 3; ++n) pthread_join(threads[n], 0);
  return shared;
}
END
gcc -g -pthread -o program program.c
debug() { gdb -nx -batch "$@" >report 2>&1; }

debug -ex 'break twice' -ex run -ex 'info threads' -ex backtrace -ex 'print twice(50)' -ex delete \
  -ex 'watch shared' -ex continue -ex next -ex 'set var shared = 7' -ex delete -ex continue program
shows report 'Breakpoint 1, twice \(n=21\)' '^[ *] 4 +Thread' '^#1 .* in work' \
  'Hardware watchpoint 2: shared' '^New value = 42' 'exited with code 07'

debug -ex 'break main' -ex run -ex 'print twice(50)' -ex 'catch syscall exit_group' -ex continue program
shows report '= 100$' 'call to syscall exit_group'

./program wait &
eventually expect "$PWD/program" readlink "/proc/$!/exe"
eventually grep -q libc "/proc/$!/maps"
debug -p $! -ex 'set var waiting = 0'
status=0
wait $! || status=$?
expect 42 echo "$status"

ulimit -c unlimited
bash -c './program crash now; true' 2>report
shows report 'core dumped'
debug -ex backtrace -ex 'print waiting' program core
shows report 'signal SIGABRT' 'in main \(count=3' '= 1$'
