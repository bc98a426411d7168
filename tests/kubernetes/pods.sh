# shellcheck shell=bash
# Inside cluster.sh: tests the pods of pods.yaml under each handler that is an argument.
# shellcheck disable=SC2317 # Some functions are called by name.
set -u
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
state=/run/engine
node=192.0.2.53
failures=0

# check TITLE PATTERN COMMAND...: it succeeds, and all that it prints matches the pattern.
check() {
  local output
  # shellcheck disable=SC2053 # It is a pattern.
  if output=$("${@:3}" 2>&1) && [[ $output == $2 ]]; then
    echo "ok      $handler: $1"
  else
    printf 'FAILED  %s: %s\n%s\n' "$handler" "$1" "$output"
    ((++failures))
    return 1
  fi
}

# eventually COMMAND...: prints what its last try printed.
eventually() {
  local output deadline=$((SECONDS + 120))
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || { echo "$output" && return 1; }
    sleep 0.5
  done
  echo "$output"
}

await() { kubectl wait --timeout 120s --for "$@"; }
in_client() { kubectl exec --stdin pair --container client -- "$@"; }
fetch() { curl --silent --show-error --fail --max-time 10 --noproxy '*' "$@"; }
status_of() {
  "$@"
  echo "status $?"
}
on_terminal() { script --quiet --return --command "$*" /dev/null </dev/null; }

forward_port() {
  kubectl port-forward pair 9090:8081 &>$state/port-forward.log &
  eventually fetch http://127.0.0.1:9090/
  kill $!
}

ending_of() {
  local ended='{.status.containerStatuses[0].state.terminated'
  await "jsonpath=$ended.exitCode}" "pod/$1" >/dev/null
  kubectl get pod "$1" --output "jsonpath=$ended.reason} $ended.exitCode}"
}

# The guest's loader shows in its memory map.
sandbox_in() { "$@" | grep -q -F '[picket]' && echo sandboxed || echo native; }

shows_limit() {
  in_client sh -c 'cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes' \
    </dev/null 2>&1 | grep -q -x "$1"
}

resize() {
  kubectl patch pod pair --subresource resize >/dev/null --patch \
    '{"spec": {"containers": [{"name": "client", "resources": {"limits": {"memory": "192Mi"}}}]}}' &&
    eventually shows_limit $((192 << 20))
}

memory_in_use() {
  fetch --insecure "https://$node:10250/metrics/resource" |
    grep -E '^container_memory_working_set_bytes\{container="client".*\} [1-9]'
}

restart_containerd() {
  local old
  old=$(<$state/containerd.pid)
  kill -KILL "$old"
  while [[ -d /proc/$old ]]; do sleep 0.1; done
  start-daemon containerd
  eventually in_client true </dev/null >/dev/null &&
    kubectl get pod pair --output 'jsonpath={.status.containerStatuses[*].restartCount}'
}

shims_number() { (($(pgrep --count --full '^[^ ]*containerd-shim-') == $1)); }

# Prints what there still is of the pods, and fails if there is any.
nothing_left() {
  ! {
    pgrep --list-full --full '^[^ ]*(containerd-shim|picket-)'
    grep -e /run/containerd/ -e /var/lib/kubelet/pods/ /proc/self/mounts
    find /run/containerd/s /run/containerd/{picket,runc}/k8s.io -mindepth 1
    find /sys/fs/cgroup -path '*/kubepods/*' -name 'pod*' -prune
  } 2>/dev/null | grep .
}

test_pair() {
  local address
  address=$(kubectl get pod pair --output 'jsonpath={.status.podIP}')
  check "it is in a sandbox" sandboxed sandbox_in in_client cat /proc/self/maps </dev/null
  check "logs" serving kubectl logs pair --container server
  check "shared localhost" from-the-server kubectl logs pair --container client
  check "shared volume" from-the-server in_client cat /shared/index.html </dev/null
  check "the pod's address" from-the-server fetch "http://$address:8080/"
  check "exec with input" HELLO in_client tr a-z A-Z <<<hello
  check "exec's status" '*status 7' status_of in_client sh -c 'exit 7' </dev/null
  check "exec on a terminal" '*/dev/pts/*' on_terminal kubectl exec -it pair -c client -- tty
  check "user and host name" $'1000\npair' in_client sh -c 'id -u; hostname' </dev/null
  check "port-forward" from-the-server forward_port
  check "limits show" $'134217728\n50000*' in_client sh -c 'cd /sys/fs/cgroup
    cat memory.max cpu.max 2>/dev/null || cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us' \
    </dev/null
  check "resizing" '' resize
  check "metrics" '?*' eventually memory_in_use
}

test_policy() {
  local get=(timeout 60 wget -q -O -)
  check "no policy: any port" from-the-node in_client "${get[@]}" "http://$node:8002/" </dev/null
  check "policy: an allowed port" from-the-node kubectl exec policed -- "${get[@]}" "http://$node:8001/"
  check "policy: another port" "*can't connect*status 1" \
    status_of kubectl exec policed -- "${get[@]}" "http://$node:8002/"
}

test_handler() {
  sed "s/HANDLER/$handler/" "$here/pods.yaml" | kubectl create --filename - >/dev/null || exit
  if check "HTTP and exec probes" '*' await condition=Ready pod/pair pod/policed; then
    test_pair
    test_policy
    check "the memory limit kills" 'OOMKilled 137' ending_of greedy
    check "the default runtime works" 'Completed 0' ending_of plain
    check "the default runtime is not Picket" native sandbox_in kubectl logs plain
    kubectl delete pod greedy plain >/dev/null
    check "one shim for each pod" '' eventually shims_number 2
    check "containerd restarts" '0 0' restart_containerd
  else
    kubectl get events --field-selector type=Warning
  fi
  check "deletion" '*' kubectl delete pod --all --timeout 120s
  check "the audit log stays" "*8002*" grep --recursive --no-filename '"deny"' /var/log/picket
  rm -rf /var/log/picket
  check "nothing is left" '' eventually nothing_left
}

mkdir -p /etc/picket/policies $state/site
echo "network: {default: deny, allow: ['$node:8001']}" >/etc/picket/policies/one-port.yaml
echo from-the-node >$state/site/index.html
for port in 8001 8002; do busybox httpd -p "$node:$port" -h $state/site; done

for handler; do test_handler; done
echo "$failures failed"
((failures == 0))
