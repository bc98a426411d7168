# gate/ is an executable of its own, and no part of the sentry.
picket_library(netstack USES picket_base picket_wire)
