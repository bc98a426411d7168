# shellcheck shell=bash
/usr/bin/python3 -c '
import fcntl, socket, time
held = open("held", "w"); fcntl.lockf(held, fcntl.LOCK_EX)
server = socket.create_server(("127.0.0.1", 4321))
open("ready", "w"); time.sleep(1000)' &
server=$!
eventually test -e ready
ps -eo pid,ppid,comm >report
shows report "^ *$server +$$ python3"
top -b -n 2 -d 0.1 >report
shows report '^Tasks: +[0-9]+ total' "^ *$server .* python3"
free -m >report
shows report '^Mem: +[1-9]'
lsof -nP -p "$server" >report
shows report "cwd +DIR .*$PWD\$" "3wW +REG .*$PWD/held" 'TCP 127.0.0.1:4321 \(LISTEN\)'
expect "$server" lsof -t -i :4321
ss -ltnp >report
shows report "127.0.0.1:4321 .*pid=$server,"
lslocks >report
shows report "python3 +$server +POSIX .*$PWD/held"
id=$(ipcmk -Q)
ipcs -q >report
shows report " ${id##* } +root"
