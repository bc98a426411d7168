// Uses the parts of musl that ask most of the kernel, and prints the name of each that works.

#include <dirent.h>
#include <netdb.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void Report(const char* name, int works) {
  if (!works) {
    perror(name);
    exit(1);
  }
  puts(name);
}

static void* Wait(void* unused) {
  for (;;) pause();
  return unused;
}

// musl brings each thread to a change of user, and cancels it, with a signal.
static int Threads(void) {
  pthread_t thread;
  void* result = NULL;
  return pthread_create(&thread, NULL, Wait, NULL) == 0 && setuid(1000) == 0 &&
         pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 &&
         result == PTHREAD_CANCELED;
}

static int Spawn(char* self) {
  char* arguments[] = {self, "child", NULL};
  pid_t child = 0;
  int status = 0;
  return posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, arguments + 2) == 0 &&
         waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7;
}

static int Files(void) {
  FILE* file = fopen("/tmp/file", "w");
  if (file == NULL || fclose(file) != 0 || symlink("file", "/tmp/link") != 0) return 0;
  const char* path = realpath("/tmp/../tmp/link", NULL);
  struct dirent** names = NULL;
  return path != NULL && strcmp(path, "/tmp/file") == 0 &&
         scandir("/tmp", &names, NULL, alphasort) == 4;
}

static int Users(void) {
  const struct passwd* user = getpwnam("user");
  return user != NULL && user->pw_uid == 1000;
}

static int Sockets(void) {
  const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM};
  struct addrinfo* found = NULL;
  if (getaddrinfo("127.0.0.1", "8080", &wanted, &found) != 0) return 0;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  char byte = 0;
  return bind(listener, found->ai_addr, found->ai_addrlen) == 0 && listen(listener, 1) == 0 &&
         connect(client, found->ai_addr, found->ai_addrlen) == 0 && write(client, "x", 1) == 1 &&
         read(accept(listener, NULL, NULL), &byte, 1) == 1 && byte == 'x';
}

int main(int count, char** arguments) {
  if (count > 1) return 7;
  Report("spawn", Spawn(arguments[0]));
  Report("files", Files());
  Report("users", Users());
  Report("sockets", Sockets());
  Report("threads", Threads());
  return 0;
}
