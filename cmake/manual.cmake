# The manual page and the bash completion.
install(FILES share/verbfab.1 DESTINATION share/man/man1)
install(FILES share/completion.sh DESTINATION share/bash-completion/completions RENAME verbfab)
