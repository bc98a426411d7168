# gate/ is an executable of its own, and packet/ is its TCP/IP. Neither is part of the sentry.
picket_library(netstack USES picket_base picket_wire)
