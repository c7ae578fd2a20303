#compdef vlactl
# Completes vlactl in zsh. The program itself says what may come next.

_vlactl() {
  local program=${(Q)words[1]} line word description entry
  local -a answer whole unfinished
  [[ $program == '~/'* ]] && program=$HOME/${program#'~/'}
  line="${words[1,CURRENT-1]} $QIPREFIX$PREFIX"
  answer=("${(@f)$("$program" __complete zsh "$line" 2>/dev/null)}")

  if [[ $answer[1] == (files|folders)* ]]; then
    compset -p ${#${answer[1]#*$'\t'}}
    if [[ $answer[1] == files* ]]; then _files; else _files -/; fi
    return
  fi
  for line in "${(@)answer[2,-1]}"; do
    word=${line%%$'\t'*}
    description=${line#*$'\t'}
    entry=${${word//\\/\\\\}//:/\\:}${description:+:${description//\\/\\\\}}
    if [[ $word == *[.=] ]]; then unfinished+=("$entry"); else whole+=("$entry"); fi
  done
  _describe vlactl whole -- unfinished -S ''
}

# As a file in $fpath, this is the function's first call.
if [[ $funcstack[1] == _vlactl ]]; then
  _vlactl "$@"
else
  compdef _vlactl vlactl
fi
