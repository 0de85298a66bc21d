# shellcheck shell=bash
# Shared by the scripts that read packages.txt.

# Print the packages of the given groups, one on a line.
packages_of() {
	awk -v groups=" $* " 'index(groups, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
		"$(dirname "${BASH_SOURCE[0]}")/packages.txt" | sort -u
}

fail() {
	echo "$(basename "$0"): $*" >&2
	exit 1
}
