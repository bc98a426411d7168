# shellcheck shell=bash
# Inside `with-engine containerd`: starts a cluster, and runs a command. Arguments: PROGRAMS COMMAND...
#
# etcd, the API server and the kubelet suffice for pods that name their node. Their logs are in
# /run/engine/. The handler "picket" is Picket's shim; "picket-oci" is runc's shim with picket-oci.
set -eu
[[ -e /run/engine/name ]] || { echo "use scripts/test-kubernetes" >&2 && exit 125; }
programs=$1
shift
state=/run/engine
address=192.0.2.53 # The one that with-engine gives its own network.
export PATH=$programs/bin:$PATH KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/kubectl

# await NAME COMMAND...: until it succeeds. NAME's log explains a failure.
await() {
  local deadline=$((SECONDS + 300))
  until "${@:2}" &>/dev/null; do
    if ((SECONDS > deadline)) || [[ ! -d /proc/$(<"$state/$1.pid") ]]; then
      echo "$1 did not become ready:" >&2
      tail -n 20 "$state/$1.log" >&2
      exit 125
    fi
    sleep 0.5
  done
}

start() {
  setsid "$@" </dev/null &>"$state/$1.log" &
  echo $! >"$state/$1.pid"
}

# The kubelet sets these for the whole machine, unless they already have its values.
shield_host() {
  local setting
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    [[ -e /proc/sys/${setting%=*} ]] || continue
    echo "${setting#*=}" >"$state/${setting//\//.}"
    mount --bind "$state/${setting//\//.}" "/proc/sys/${setting%=*}"
  done
}

# A pod's first container only holds its namespaces. The images' command is `sh`.
load_images() {
  local root=$state/pause
  mkdir -p $root/bin
  cp /bin/busybox $root/bin/
  printf '#!/bin/busybox ash\ntrap exit TERM\nbusybox sleep 100000 & wait\n' >$root/bin/sh
  chmod +x $root/bin/sh
  CONTAINERD_NAMESPACE=k8s.io load-image localhost/pause:1 $root
  CONTAINERD_NAMESPACE=k8s.io load-image localhost/test:1 $state/busybox
}

restart_containerd() {
  mkdir /etc/cni/net.d
  cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "pods", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >/etc/containerd/config.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "$programs/lib/cni"
END
  picket install containerd >/dev/null
  cat >>/etc/containerd/config.toml <<END

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.picket-oci]
runtime_type = "io.containerd.runc.v2"
pod_annotations = ["io.picket.policy"]
options.BinaryName = "$PICKET_RUNTIME"
END
  local old
  old=$(<$state/containerd.pid)
  kill "$old"
  while [[ -d /proc/$old ]]; do sleep 0.1; done
  start-daemon containerd
}

start_control_plane() {
  local token
  token=$(</proc/sys/kernel/random/uuid)
  echo "$token,admin,admin,system:masters" >$state/tokens.csv
  openssl genrsa -out $state/accounts.key 2048 2>/dev/null
  cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
users: [{name: admin, user: {token: $token}}]
clusters:
  - name: test
    cluster: {server: "https://$address:6443", certificate-authority: $state/keys/apiserver.crt}
END
  start etcd --data-dir $state/etcd
  await etcd etcdctl endpoint health
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir $state/keys \
    --advertise-address $address --service-cluster-ip-range 203.0.113.0/24 \
    --token-auth-file $state/tokens.csv --authorization-mode RBAC \
    --disable-admission-plugins ServiceAccount --service-account-issuer https://cluster.example.com \
    --service-account-{key,signing-key}-file=$state/accounts.key \
    --kubelet-preferred-address-types InternalIP
  await kube-apiserver kubectl get --raw /readyz
}

start_node() {
  mount --mkdir -t tmpfs tmpfs /var/lib/kubelet
  cat >$state/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
oomScoreAdj: 0
failSwapOn: false
makeIPTablesUtilChains: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END
  start kubelet --config $state/kubelet.yaml --kubeconfig "$KUBECONFIG" --hostname-override node \
    --node-ip $address
  await kubelet kubectl wait --for condition=Ready node/node
}

add_runtime_classes() {
  local handler
  for handler in picket picket-oci; do
    kubectl create --filename - >/dev/null <<END
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: $handler}
handler: $handler
END
  done
}

echo "picket: starting a cluster" >&2
shield_host
load_images
restart_containerd
start_control_plane
start_node
add_runtime_classes
"$@"
