# shellcheck shell=bash
# What the scripts share. Nothing here reads standard input or writes to standard output.

checkout=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
cache_home=${XDG_CACHE_HOME:-${HOME:-/nonexistent}/.cache}

programs=(bin/{picket,picket-sentry,picket-gate,picket-helper,picket-archive,picket-server,picket-oci,containerd-shim-picket-v1})
product_packages=(g++ make cmake ninja-build pkg-config libseccomp-dev libabsl-dev libprotobuf-dev
  protobuf-compiler libspdlog-dev libcli11-dev nlohmann-json3-dev libgit2-dev zlib1g-dev
  libyaml-cpp-dev libtomlplusplus-dev libc-ares-dev libsystemd-dev libssl-dev libarchive-dev
  libsqlite3-dev libboost-dev)
test_libraries=(libgtest-dev libgmock-dev libbenchmark-dev)
sanitizer_packages=(clang-22 libclang-rt-22-dev)
test_packages=("${test_libraries[@]}" "${sanitizer_packages[@]}" ccache clang-format clang-tidy-22
  shellcheck git python3 busybox-static procps curl iproute2 openssh-client dropbear-bin
  libnss-wrapper python3-pip redis-tools openssl e2fsprogs gdb strace libpython3.11-testsuite
  iperf3 wrk iputils-ping nftables ethtool tshark)
# What CPack needs, and what reads the man pages and completions in their tests.
packaging_packages=(dpkg-dev file)
test_packages+=("${packaging_packages[@]}" mandoc zsh fish)
# What tests/engines/ needs beside the engines themselves, which are only unpacked.
engine_packages=(mmdebstrap musl-tools busybox-static iproute2 libdevmapper1.02.1 libgpgme11)
# Each comes with a service of its name. The tests start servers of their own.
server_packages=(nginx postgresql)

say() { printf 'picket: %s\n' "$*" >&2; }

# 125 is the status with which `picket` reports its own failures.
fail() {
  say "$@"
  exit 125
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) && return
  printf '%s\n' "$output" >&2
  return 1
}

is_installed() { dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed; }

# Prints the host's own sources of Debian's packages, for mmdebstrap.
debian_sources() {
  # shellcheck disable=SC2016 # The variables are apt's.
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' \
    'Origin: Debian' 'Identifier: Packages' 'Component: main' | sort -u
}

# Without Debian's tools, CMake is left to name what it cannot find.
install_packages() {
  command -v dpkg-query >/dev/null || return 0
  local package missing=() as_root=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local remedy="as root, run: apt-get update && apt-get install ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "packages are missing; $remedy"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600)
  # One unreachable source fails the update, though the others may have all that is needed.
  quietly "${apt[@]}" update || true
  quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
    fail "could not install the missing packages; $remedy"
}

# Installs servers so that no service starts, now or at the next boot. A service that was there
# before, and a host's own policy for starting them, are left as they are.
install_servers() (
  command -v dpkg-query >/dev/null || return 0
  local server missing=() new_services=() as_root=() policy=/usr/sbin/policy-rc.d
  for server; do
    is_installed "$server" && continue
    missing+=("$server")
    [[ -e /etc/init.d/$server ]] || new_services+=("$server")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "packages are missing; as root, install ${missing[*]}"
    as_root=(sudo)
  fi
  if [[ ! -e $policy ]]; then
    trap '"${as_root[@]}" rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install -m 755 /dev/stdin "$policy" ||
      fail "cannot keep the services of ${missing[*]} from starting"
  fi
  install_packages "${missing[@]}"
  for server in "${new_services[@]}"; do
    quietly "${as_root[@]}" /usr/sbin/update-rc.d "$server" disable ||
      say "the service $server may start at the next boot"
  done
)

install_test_packages() {
  local node=()
  # Debian's would displace newer ones. The tests look only in the system's folders.
  PATH=/usr/local/bin:/usr/bin:/bin command -v node >/dev/null || node+=(nodejs)
  PATH=/usr/local/bin:/usr/bin:/bin command -v npm >/dev/null || node+=(npm)
  install_packages "${product_packages[@]}" "${test_packages[@]}" "${engine_packages[@]}" "${node[@]}"
  install_servers "${server_packages[@]}" || exit
}

# The clients that drive `picket serve` and `picket mcp` in tests/clients/.
install_clients() {
  local from=$checkout/tests/clients to=$checkout/build/clients
  cmp -s "$from/package-lock.json" "$to/installed" && return
  say "installing the e2b and MCP clients"
  mkdir -p "$to"
  cp "$from"/package{,-lock}.json "$to"
  quietly npm ci --prefix "$to" --ignore-scripts --no-audit --no-fund ||
    fail "could not install the clients"
  cp "$from/package-lock.json" "$to/installed"
}

# can_write FOLDER: makes it if need be. Another user's earlier build may have left files in it.
can_write() {
  mkdir -p "$1" 2>/dev/null && [[ -z $(find "$1" ! -type l ! -writable -print -quit 2>&1) ]]
}

# locked FOLDER COMMAND...: runs it in a subshell, while no other script builds there.
locked() (
  exec {lock}<"$1"
  flock --nonblock "$lock" || {
    say "waiting for another build in $1"
    flock "$lock"
  }
  # ccache fails outright where it cannot keep its files.
  mkdir -p "$cache_home" 2>/dev/null
  [[ -w $cache_home ]] || export CCACHE_DISABLE=1
  "${@:2}"
)

# is_configured FOLDER: false also for one that came along when the checkout was moved.
is_configured() {
  [[ -e $1/build.ninja ]] && grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$checkout" "$1/CMakeCache.txt"
}

# configure FOLDER [CMAKE OPTION...]
configure() {
  local fresh=()
  is_configured "$1" || fresh=(--fresh)
  quietly cmake "${fresh[@]}" -S "$checkout" -B "$1" -G Ninja "${@:2}" || fail "CMake failed"
}

# Turns Ninja's output into a line for each tenth of the work.
show_progress() {
  local line tenths shown=0
  while IFS= read -r line; do
    [[ $line =~ ^\[([0-9]+)/([0-9]+)\]\ Building ]] || continue
    tenths=$((10 * BASH_REMATCH[1] / BASH_REMATCH[2]))
    ((tenths > shown)) || continue
    shown=$tenths
    say "building: ${tenths}0%"
  done
}

# compile FOLDER TARGET...
compile() {
  local log=$1/build.log
  NINJA_STATUS='[%f/%t] ' ninja -C "$1" -j "$(nproc)" "${@:2}" </dev/null 2>&1 |
    tee "$log" | show_progress
  ((PIPESTATUS[0] == 0)) && return
  grep -v '^\[[0-9]*/[0-9]*\] ' "$log" >&2
  fail "the build failed"
}

# compile_product FOLDER [TARGET...]: builds the product and the targets, and leaves a stamp for
# is_current. The stamp bears the starting time, so that an edit made meanwhile is newer.
compile_product() {
  rm -f "$1/product.stamp"
  touch "$1/product.started"
  compile "$1" "${programs[@]}" "${@:2}"
  mv "$1/product.started" "$1/product.stamp"
}

# is_current FOLDER: quicker than asking Ninja, and needs no write access. A folder's own time
# gives away a file removed from it.
is_current() {
  local program
  for program in "${programs[@]}"; do
    [[ -x $1/$program ]] || return
  done
  [[ -e $1/product.stamp ]] || return
  local lists sources=("$checkout/CMakeLists.txt" "$checkout/cmake")
  for lists in "$checkout"/*/CMakeLists.txt; do
    [[ $lists == "$checkout"/@(tests|bench)/* ]] || sources+=("${lists%/*}")
  done
  [[ -z $(find "${sources[@]}" -newer "$1/product.stamp" -print -quit 2>&1) ]]
}

# Readies build/ for the tests and the lint.
configure_for_tests() {
  install_test_packages
  configure "$checkout/build" -DPICKET_TESTS=ON -DPICKET_WERROR=ON
}
