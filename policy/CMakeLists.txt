picket_library(policy USES picket_base picket_wire ${YAML_CPP} ${SECCOMP})
