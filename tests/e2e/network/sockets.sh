#!/bin/bash
# What ss says of a program's sockets, through netlink and then through /proc/net.
set -eu -o pipefail

if (($# == 0)); then
  exec python3 - "$0" <<'END'
import socket, subprocess, sys
listener = socket.create_server(("127.0.0.1", 8080), backlog=7)
client = socket.create_connection(("127.0.0.1", 8080), source_address=("127.0.0.1", 8081))
accepted, _ = listener.accept()
client.send(b"unread")
accepted.recv(1, socket.MSG_PEEK)
datagrams = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
datagrams.bind(("::1", 5353))
local = socket.socket(socket.AF_UNIX)
local.bind("\0service")
local.listen(3)
subprocess.run([sys.argv[1], "look"], check=True)
END
fi

ss -Htulpnx | sed -E 's/users:\(\("([^"]*).*/\1/; s/ [0-9]+ +\* [0-9]+ / /' | tr -s ' ' | sort
ss -Htn state established | awk '{print $1, $3, $4}' | sort
PROC_NET_TCP=/proc/net/tcp ss -Htan4 | awk '{print $1, $4, $5}' | sort
