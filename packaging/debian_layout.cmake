# Run by CPack on the staged files: where Debian's layout differs from that of a prefix.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)

file(GLOB pages ${share}/man/man1/*.1)
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
# Debian's zsh has site-functions only under /usr/local.
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(REMOVE ${share}/picket/files) # dpkg keeps its own list.
file(COPY_FILE ${share}/doc/picket/NOTICE ${share}/doc/picket/copyright)
