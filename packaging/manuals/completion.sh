# shellcheck shell=bash
# Completes `picket` in bash. The build appends `_picket_grammar COMMAND`, which sets:
#
#   commands      the commands beneath that one
#   options       for each, the offer for its value, or nothing if it takes none
#   positionals   the offer for each, and `rest` that for any more

# _picket_offer words WORD... | listed COMMAND | files | folders | programs
_picket_offer() {
  local how
  case $1 in
    words) how=(-W "${*:2}") ;;
    listed) how=(-W "$(picket "$2" 2>/dev/null | sed '1d; s/ .*//')") ;;
    files) how=(-f) ;;
    folders) how=(-d) ;;
    programs) how=(-c) ;;
  esac
  [[ $1 != files && $1 != folders ]] || compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "${how[@]}" -- "$current")
}

_picket() {
  local path=picket current=${COMP_WORDS[COMP_CWORD]} offer='' given=0 i word rest
  local -a commands positionals arguments
  local -A options
  _picket_grammar "$path"
  for ((i = 1; i < COMP_CWORD; i++)); do
    word=${COMP_WORDS[i]}
    if [[ $word == -- ]]; then
      offer=files
      ((i + 1 < COMP_CWORD)) || offer=programs
      break
    elif [[ $word == [=:] ]]; then # bash splits words at these.
      offer=${offer:-words}
    elif [[ -n $offer ]]; then
      offer=''
    elif [[ $word == -* ]]; then
      offer=${options[$word]-}
    elif [[ " ${commands[*]} " == *" $word "* ]]; then
      path+=" $word"
      _picket_grammar "$path"
    else
      given=$((given + 1))
    fi
  done

  [[ $current != = ]] || current=''
  if [[ -n $offer ]]; then
    :
  elif [[ $current == -* ]]; then
    offer="words ${!options[*]}"
  elif ((${#commands[@]} > 0)); then
    offer="words ${commands[*]}"
  else
    offer=${positionals[given]-$rest}
  fi
  read -ra arguments <<<"$offer"
  _picket_offer "${arguments[@]}"
}

complete -F _picket picket
