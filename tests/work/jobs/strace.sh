# shellcheck shell=bash
echo hello >greeting
expect hello strace -f -o trace sh -c 'cat greeting; cat missing 2>/dev/null; kill -WINCH $$'
shows trace 'execve\("[^"]*/cat", \["cat", "greeting"\], .*( = 0|unfinished ...>)$' \
  'openat\(AT_FDCWD, "greeting", O_RDONLY\) += 3' '"missing", O_RDONLY\) += -1 ENOENT' \
  'newfstatat\(3, "", \{st_mode=S_IFREG\|0644, st_size=6' '--- SIGWINCH' '\+\+\+ exited with 1'
# Nothing of Picket's own shows.
expect 0 awk '/syscall_0x|picket_load|\/loader/ { ++n } END { print n + 0 }' trace

strace -e trace=mkdir -e inject=mkdir:error=ENOSPC -o trace mkdir folder 2>report || true
shows report 'No space left'
test ! -e folder

mkfifo gate
cat gate >copy &
reader=$!
strace -p "$reader" -o trace 2>report &
eventually shows report attached
echo through >gate
wait
shows trace 'read\(3, "through\\n"' 'exited with 0'
