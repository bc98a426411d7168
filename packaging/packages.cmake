# The Debian package and the tarball that CPack makes of an installation. The package has no
# maintainer scripts: it starts, enables and loads nothing.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME picket-${PROJECT_VERSION}-linux-x86_64)
set(CPACK_PACKAGE_CONTACT "Picket maintainers <picket@example.com>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sandbox for commands, coding agents and containers")
set(CPACK_PACKAGE_DESCRIPTION [[
Picket runs a command in a sandbox and lets you review what it changed. A
supervisor rules on every system call, under a policy for paths, commands,
hosts and secrets. It is also a runtime for Docker, Podman, containerd and
Kubernetes, and a server that hosts many users' sandboxes.]])
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These two are opened with dlopen, which dpkg-shlibdeps cannot see.
find_file(LIBGIT2_VERSION_HEADER git2/version.h REQUIRED)
file(STRINGS ${LIBGIT2_VERSION_HEADER} libgit2 REGEX "define +LIBGIT2_SOVERSION")
string(REGEX REPLACE ".*\"(.*)\".*" "libgit2-\\1" libgit2 "${libgit2}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${libgit2}, libsystemd0")
# For trusting hosts that get a secret, exact disk limits, `repo_ref`, and `picket-oci ps`.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, e2fsprogs, git, procps")

include(CPack)
