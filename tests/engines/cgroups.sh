# shellcheck shell=bash
# The cgroups that hold an engine and all its containers: one in each hierarchy.

# Prints the controllers of each v1 hierarchy, and our cgroup in it.
v1_hierarchies() { awk -F : '$2 != "" { print $2, $3 }' /proc/self/cgroup; }

# name_cgroups NAME: prints their paths. Under v1 they lie within ours, so its limits hold. Under v2
# only the top can both have processes and pass controllers on.
name_cgroups() {
  local controllers ours mount
  while read -r controllers ours; do
    read -r mount < <(findmnt -n -t cgroup -O "$controllers" -o TARGET) || continue
    [[ -d $mount$ours ]] || ours=/ # In a container, the mount may show only our part.
    echo "$mount${ours%/}/$1"
  done < <(v1_hierarchies)
  if read -r mount < <(findmnt -n -t cgroup2 -o TARGET); then echo "$mount/$1"; fi
}

# enter_cgroups PATH...: makes them, and moves this shell there.
enter_cgroups() {
  local group file
  for group; do
    mkdir "$group" || return
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -e $group/tasks || ! -e $group/$file ]] || cat "$group/../$file" >"$group/$file"
    done
    echo "$BASHPID" >"$group/cgroup.procs" || return
  done
}

# thaw_cgroups PATH...: under v1, a frozen process outlives SIGKILL.
thaw_cgroups() {
  find "$@" -name freezer.state -exec sh -c 'for state; do echo THAWED >"$state"; done' sh {} + \
    2>/dev/null || true
}

# remove_cgroups PATH...: and those within, once their processes have died.
remove_cgroups() {
  local group deadline=$((SECONDS + 60))
  for group; do
    while [[ -d $group ]] && ! find "$group" -depth -type d -delete 2>/dev/null; do
      ((SECONDS < deadline)) || return
      thaw_cgroups "$@"
      sleep 0.05
    done
  done
}

# mount_cgroups: on a fresh /sys, as a cgroup namespace sees them.
mount_cgroups() {
  local controllers name top=/sys/fs/cgroup
  if [[ -z $(v1_hierarchies) ]]; then
    mount -t cgroup2 cgroup2 $top
    # The top must be empty to pass controllers on.
    mkdir $top/init
    echo "$BASHPID" >$top/init/cgroup.procs
    sed 's/[^ ]\+/+&/g' $top/cgroup.controllers >$top/cgroup.subtree_control
    return
  fi
  mount -t tmpfs -o mode=755 tmpfs $top
  while read -r controllers _; do
    mount --mkdir -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$top/${controllers#name=}"
    [[ $controllers == *,* ]] || continue
    for name in ${controllers//,/ }; do ln -s "$controllers" "$top/$name"; done
  done < <(v1_hierarchies)
  if grep -q ^0:: /proc/self/cgroup; then mount --mkdir -t cgroup2 cgroup2 $top/unified; fi
}
