# shellcheck shell=bash
# Bash completion for verbfab. It reads commands and options from the help, so it cannot go stale.

_verbfab_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}")
}

# The word at index $1 begins a program's own command line.
_verbfab_program() {
	if declare -F _command_offset >/dev/null; then
		_command_offset "$1"
	elif (($1 == COMP_CWORD)); then
		mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")
	fi
}

_verbfab() {
	local verbfab=${1/#\~\//$HOME/} help value index
	COMPREPLY=()

	if ((COMP_CWORD == 1)) || [[ $COMP_CWORD == 2 && ${COMP_WORDS[1]} == help ]]; then
		_verbfab_offer "--help --version $("$verbfab" --help 2>/dev/null |
			sed -nE '/^Commands:/,/^$/s/^  ([a-z][a-z-]*) .*/\1/p')"
		return
	fi
	for ((index = 2; index < COMP_CWORD; index++)); do
		if [[ ${COMP_WORDS[index]} == -- ]]; then
			_verbfab_program $((index + 1))
			return
		fi
	done

	help=$("$verbfab" "${COMP_WORDS[1]}" --help 2>/dev/null) || return 0
	if [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
		_verbfab_offer "$(sed -nE 's/^  (--[a-z-]+).*/\1/p' <<<"$help")"
	elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --* ]]; then
		# A value that the help spells out, as in "--format svg|dot".
		value=${help#*$'\n'"  ${COMP_WORDS[COMP_CWORD - 1]} "}
		value=${value%% *}
		[[ $value != [a-z]*\|* ]] || _verbfab_offer "${value//|/ }"
	elif ((COMP_CWORD == 2)); then
		# The usage line's words in lower case, outside brackets, are actions such as "add".
		_verbfab_offer "$(sed -E '1!d; s/^Usage: verbfab [^ ]+//; s/\[[^]]*\]//g' <<<"$help" |
			tr ' ' '\n' | grep -xE '[a-z]+')"
	fi
}

complete -o default -F _verbfab verbfab
