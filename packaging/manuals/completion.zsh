#compdef picket
# Completes `picket` in zsh. The build appends a function _picket_at_PATH for each command.

# _picket_offer words WORD... | listed COMMAND | files | folders
_picket_offer() {
  local -a rows
  case $1 in
    words) compadd -- "${@:2}" ;;
    listed)
      rows=(${(f)"$(picket $2 2>/dev/null)"})
      compadd -- ${${rows[2,-1]}%% *}
      ;;
    files) _files ;;
    folders) _files -/ ;;
  esac
}

# Fails unless the cursor is past "--".
_picket_guest_command() {
  local dashes=${words[(i)--]}
  ((dashes < CURRENT)) || return
  shift $dashes words
  ((CURRENT -= dashes))
  _normal
  return 0
}

# _picket_descend FUNCTION: goes on with that of the command which was typed beneath it.
_picket_descend() {
  local next=$1_$words[1]
  (($+functions[$next])) && $next
}

_picket() { _picket_at_picket }
