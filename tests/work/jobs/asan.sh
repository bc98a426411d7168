# shellcheck shell=bash
cat >program.c <<'END'
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
void* keep(void* ready) {
  void* volatile kept = malloc(100);
  pthread_barrier_wait(ready);
  while (kept) pause();
  return 0;
}
__attribute__((noinline)) void* leak(void* unused) { return malloc(77) ? 0 : unused; }
int main(int count, char** words) {
  pthread_barrier_t ready;
  pthread_barrier_init(&ready, 0, 2);
  pthread_t thread;
  pthread_create(&thread, 0, keep, &ready);
  pthread_barrier_wait(&ready);
  if (words[1][0] == 'o') return ((char*)malloc(4))[count + 2];
  if (words[1][0] == 'l') pthread_create(&thread, 0, leak, 0), pthread_join(thread, 0);
  return 0;
}
END
gcc -g -fsanitize=address -pthread -o program program.c
# What a live thread still points to is no leak.
./program clean
./program leak 2>report && exit 1
shows report 'Direct leak of 77 byte' 'in leak .*program.c' '77 byte\(s\) leaked in 1 allocation'
./program overflow 2>report && exit 1
shows report 'heap-buffer-overflow' 'in main .*program.c'
