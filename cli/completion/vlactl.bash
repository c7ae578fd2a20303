# Completes vlactl in bash. The program itself says what may come next.
# shellcheck shell=bash

_vlactl() {
  local -a answer
  mapfile -t answer < <("${1/#\~\//$HOME/}" __complete bash "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
  COMPREPLY=("${answer[@]:1}")
  case ${answer[0]-} in
    files*) compopt -o default ;;
    folders*) compopt -o dirnames ;;
  esac
  if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *[.=] ]]; then
    compopt -o nospace
  fi
}

complete -F _vlactl vlactl
