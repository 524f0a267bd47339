_serai_complete() {
    local line=${COMP_LINE:0:COMP_POINT} kind word help kept=
    # Bash replaces only what follows the last colon of a word.
    local typed=${line##*[ =]}
    [[ $COMP_WORDBREAKS == *:* && $typed == *:* && $typed != [\'\"]* ]] && kept=${typed%:*}:
    local opening=${line:${#line}-${#2}-1:1}
    COMPREPLY=()
    while IFS=$'\t' read -r kind word help; do
        case $kind in
            file) compopt -o default ;;
            dir) compopt -o dirnames ;;
            *)
                word=${word#"$kept"}
                # Bash inserts a word as it is, and anyone who can submit a job chooses its name.
                case $opening in
                    \') [[ $word == *\'* ]] && continue ;;
                    \") [[ $word == *[\"\$\`\\!]* ]] && continue ;;
                    *) printf -v word %q "$word" ;;
                esac
                COMPREPLY+=("$word")
                ;;
        esac
    done < <("${1/#\~\//$HOME/}" completion bash -line "$line" 2> /dev/null)
}
complete -F _serai_complete serai
