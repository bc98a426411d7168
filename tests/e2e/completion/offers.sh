# shellcheck shell=bash
# offers.sh SHARE LINE: what bash offers at the end of LINE.
# shellcheck source=/dev/null
source "$1/bash-completion/completions/picket"
read -ra COMP_WORDS <<<"${2//:/ : }" # As bash splits it.
[[ $2 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
read -r _ _ completer _ < <(complete -p picket)
"$completer"
printf '%s\n' "${COMPREPLY[@]}"
