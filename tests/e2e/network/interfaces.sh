#!/bin/bash
# What ip, getifaddrs and /proc/net say of the interfaces.
set -eu -o pipefail

ip -brief address | awk '{$1 = $1; print}'
ip -4 route | awk '{$1 = $1; print}'
ip -6 route show default | cut -d' ' -f1-5
node -p 'Object.values(os.networkInterfaces()).flat().map(entry => entry.cidr).join(" ")'
tail -n +3 /proc/net/dev | cut -d: -f1 | xargs
