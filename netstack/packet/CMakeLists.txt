picket_library(packet USES picket_policy ${CRYPTO})
