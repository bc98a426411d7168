# offers.zsh SHARE LINE: what zsh offers at the end of LINE. It completes only on a terminal, so this
# types at another zsh, whose compadd also writes down what matches.
export share=$1 line=$2
<<'END' >~/.zshrc
fpath=($share/zsh/site-functions $fpath)
autoload compinit && compinit -u
compadd() {
  local -a matches
  [[ -n ${@[(r)-[OAD]]} ]] || builtin compadd -O matches "$@"
  print -rl -- $matches >>~/offers
  builtin compadd "$@"
}
zle-line-init() { LBUFFER=$line; zle list-choices; kill -KILL $$ }
zle -N zle-line-init
zle -C list-choices .list-choices _main_complete
END
: >~/offers
zmodload zsh/zpty
zpty other TERM=vt100 zsh --no-global-rcs -i
zpty -r other >/dev/null
sort -u ~/offers
