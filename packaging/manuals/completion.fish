# Completes `picket` in fish. The build appends a line for each command, option and argument.

# The words before the cursor that are not options. Fails past "--".
function _picket_words
    set -l words (commandline -opc)
    contains -- -- $words; and return 1
    string match -v -- '-*' $words[2..]
    return 0
end

# Whether just this command has been typed.
function _picket_at
    set -l words (_picket_words); and test "$words" = "$argv"
end

# Whether this command has been typed, and perhaps more.
function _picket_in
    set -l words (_picket_words); and string match -q -- "$argv *" "$words "
end

# _picket_offer words WORD... | listed COMMAND | files | folders
function _picket_offer
    set -l token (commandline -ct | string replace -r -- '^--[^=]*=' '')
    switch $argv[1]
        case words
            string join \n -- $argv[2..]
        case listed
            picket $argv[2] 2>/dev/null | sed '1d; s/ .*//'
        case files
            __fish_complete_path "$token"
        case folders
            __fish_complete_directories "$token"
    end
end

function _picket_guest_command
    set -l words (commandline -opc)
    set -e words[1..(contains -i -- -- $words)]
    complete -C (string join ' ' -- (string escape -- $words) (commandline -ct) | string collect -a)
end

complete -c picket -f
complete -c picket -n 'not _picket_words >/dev/null' -a '(_picket_guest_command)'
