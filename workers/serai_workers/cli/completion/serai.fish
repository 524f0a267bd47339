function __serai_complete
    set -l flag (string match -r -- '^-[^=]*=' (commandline -ct))
    or set flag ''
    for answer in (serai completion fish -line (commandline -cp | string collect) 2> /dev/null)
        set -l fields (string split \t -- $answer)
        switch $fields[1]
            case file
                printf '%s\n' $flag(__fish_complete_path $fields[2])
            case dir
                printf '%s\n' $flag(__fish_complete_directories $fields[2])
            case '*'
                printf '%s%s\t%s\n' $flag $fields[2] $fields[3]
        end
    end
end
complete --command serai --no-files --arguments '(__serai_complete)'
