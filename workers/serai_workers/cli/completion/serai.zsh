_serai_complete() {
    local answer line="${words[1,CURRENT-1]} ${QIPREFIX}${PREFIX}"
    local -a fields found
    [[ $PREFIX == -*=* ]] && compset -P 1 '*='
    for answer in ${(f)"$(${~words[1]} completion zsh -line "$line" 2> /dev/null)"}; do
        fields=("${(@ps:\t:)answer}")
        case $fields[1] in
            file) _files ;;
            dir) _files -/ ;;
            *) found+=("${${fields[2]//\\/\\\\}//:/\\:}${fields[3]:+:$fields[3]}") ;;
        esac
    done
    (( $#found )) && _describe serai found
    (( compstate[nmatches] ))
}
compdef _serai_complete serai
