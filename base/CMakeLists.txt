# Debian ships no static spdlog or fmt, so log.cc compiles them in.
set_source_files_properties(log.cc PROPERTIES COMPILE_DEFINITIONS
                            "FMT_HEADER_ONLY;SPDLOG_FMT_EXTERNAL")
picket_library(base USES abseil)
