find_library(CARES NAMES libcares.a libcares_static.a REQUIRED)
# What OpenSSL's archives need differs between distributions.
find_package(PkgConfig REQUIRED)
pkg_check_modules(OPENSSL REQUIRED libssl>=3)
picket_library(gate USES picket_packet picket_platform picket_policy picket_wire ${CARES}
                         ${OPENSSL_STATIC_LDFLAGS})

# Static, since it runs in an empty root and must start quickly.
add_executable(picket-gate main.cc)
target_link_libraries(picket-gate PRIVATE picket_gate)
target_link_options(picket-gate PRIVATE -static-pie)
# Parts of c-ares that the gate never calls name these, which libc cannot provide statically.
target_link_options(picket-gate PRIVATE
                    LINKER:--defsym=getservbyname=abort,--defsym=getservbyport_r=abort)
# The same for OpenSSL, which is given no module to load and no name to resolve.
foreach(name dlopen freeaddrinfo getaddrinfo gethostbyname getnameinfo)
  target_link_options(picket-gate PRIVATE LINKER:--wrap=${name},--defsym=__wrap_${name}=abort)
endforeach()
