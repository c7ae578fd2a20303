# Completes vlactl in fish. The program itself says what may come next.

function __vlactl_complete
    set -l program (string replace -r '^~/' "$HOME/" -- (commandline -opc)[1])
    command -q -- $program; or return
    set -l answer (command $program __complete fish (commandline -cp | string collect) 2>/dev/null)
    set -q answer[1]; or return

    set -l paths (string split \t -- $answer[1])
    set -l path (string sub -s (math 1 + (string length -- "$paths[2]")) -- (commandline -ct))
    switch $paths[1]
        case files
            printf '%s\n' "$paths[2]"(__fish_complete_path "$path")
        case folders
            printf '%s\n' "$paths[2]"(__fish_complete_directories "$path" '')
        case '*'
            string join \n -- $answer[2..]
    end
end

complete -c vlactl -f -a '(__vlactl_complete)'
