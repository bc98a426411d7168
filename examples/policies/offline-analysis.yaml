# Code that you do not trust, on data that must not leave: it reads data/, and writes only results/.
#
#   picket run --policy offline-analysis.yaml --name analysis -- python3 analyse.py
#
# Options add to a policy, so the deny rules are what keeps --allow-host from opening a way out.
workspace:
  mode: review
  writable_paths: [results]
  readonly_paths: [data, .git]
network:
  default: deny
  deny: [0.0.0.0/0, "::/0"]
secrets:
  deny: ["*_TOKEN", "*_KEY", "*_SECRET"]
limits: {timeout: 2h, pids: 256, disk: 20G, max_output: 10M}
artifacts:
  capture: [results/]
