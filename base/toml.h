// toml++, for the few sources that CMake compiles with its settings.
#pragma once

#include <toml++/impl/preprocessor.h>

// Version 3.3 tells Clang to assume things of the input that a bad table header breaks.
#undef TOML_ASSERT_ASSUME
#define TOML_ASSERT_ASSUME(expression) static_assert(true)

#include <toml++/toml.h>
