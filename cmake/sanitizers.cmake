# The builds with Clang's sanitizers. Sets `sanitizers` in each, and leaves any other build alone.

if(PICKET_THREAD_SANITIZER)
  set(sanitizers thread)
elseif(PICKET_ADDRESS_SANITIZER OR PICKET_FUZZ)
  set(sanitizers address,undefined)
endif()

if(sanitizers)
  if(PICKET_FUZZ)
    set(level -O1)
  else()
    set(level -O0)
  endif()
  # The last is for Debian's libraries, whose names g++ has mangled.
  add_compile_options(${level} -gline-tables-only -U_FORTIFY_SOURCE -w -fsanitize=${sanitizers}
                      -fno-sanitize-recover=all -fclang-abi-compat=17)
  add_link_options(-fsanitize=${sanitizers})
endif()

if(PICKET_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  # These are slow to optimise, or spend their time in the kernel.
  set(unoptimised bench cli gate grammar mcp oci sandbox sentry sentry_host server shim)
elseif(sanitizers)
  # Where nothing is optimised, a third of the time would go on reading these again.
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/nothing.cc CONTENT "")
  add_library(library_headers OBJECT ${PROJECT_BINARY_DIR}/generated/nothing.cc)
  target_precompile_headers(library_headers PRIVATE ${library_headers})
endif()

# picket_sanitize(NAME) does to picket_NAME what such a build needs.
function(picket_sanitize name)
  if(TARGET library_headers)
    target_precompile_headers(picket_${name} REUSE_FROM library_headers)
  elseif(name IN_LIST unoptimised)
    target_compile_options(picket_${name} PRIVATE -O0)
  endif()
endfunction()
