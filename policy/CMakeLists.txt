picket_library(policy USES picket_base)
