# What `cmake --install` puts where. No file names the prefix, so an installation can be moved.

add_subdirectory(manuals)

# The programs look for one another beside /proc/self/exe, which is past any symlink. So they lie
# together, and only those that users and engines call by name are linked from bin/.
set(public_programs picket picket-oci containerd-shim-picket-v1)
install(TARGETS ${public_programs} picket-sentry picket-gate picket-helper picket-archive picket-server
        RUNTIME DESTINATION libexec/picket)
foreach(program ${public_programs})
  set(link ${CMAKE_CURRENT_BINARY_DIR}/${program})
  file(CREATE_LINK ../libexec/picket/${program} ${link} SYMBOLIC)
  install(FILES ${link} DESTINATION bin)
endforeach()

install(FILES picket.service DESTINATION lib/systemd/system)
# Not in /etc/apparmor.d: to load it is the administrator's choice, and AppArmor 3 cannot parse it.
install(FILES apparmor/picket DESTINATION share/picket/apparmor)

set(docs share/doc/picket)
install(FILES ../README.md ../CONTRIBUTING.md ../LICENSE ../NOTICE DESTINATION ${docs})
install(DIRECTORY ../docs ../examples DESTINATION ${docs})
# The notices of the libraries in NOTICE. Boost's licence asks for none with a program.
foreach(package libabsl-dev libc-ares-dev libc6-dev libcli11-dev libfmt-dev libprotobuf-dev
        libseccomp-dev libspdlog-dev libssl-dev libstdc++6 libtomlplusplus-dev libyaml-cpp-dev
        nlohmann-json3-dev zlib1g-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  string(REGEX REPLACE "-dev$" "" library ${package})
  install(FILES ${notice} DESTINATION ${docs}/libraries RENAME ${library} OPTIONAL)
endforeach()

install(SCRIPT list_files.cmake) # Last, to see all the others.
# `sudo cmake --install` would leave a file of root's in the build, which its owner could not write.
file(TOUCH ${PROJECT_BINARY_DIR}/install_manifest.txt)

include(packages.cmake)
