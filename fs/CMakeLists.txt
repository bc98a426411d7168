picket_library(fs USES picket_base picket_wire picket_policy ${ZLIB})
