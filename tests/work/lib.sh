# shellcheck shell=bash
# What each job in jobs/ starts with. A job runs in an empty folder, and fails at the first result
# that is wrong.
set -euo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR

# expect WANTED COMMAND...: its whole output.
expect() {
  local got
  got=$("${@:2}")
  [[ $got == "$1" ]] || {
    printf '%s\nprinted: %s\nwanted:  %s\n' "${*:2}" "$got" "$1" >&2
    return 1
  }
}

# shows FILE PATTERN...: some line matches each.
shows() {
  local pattern
  for pattern in "${@:2}"; do
    grep -Eq -- "$pattern" "$1" || {
      printf 'no line matches: %s\n' "$pattern" | cat "$1" - >&2
      return 1
    }
  done
}

# eventually COMMAND...
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { "$@" && return; } || return
    sleep 0.1
  done
}
