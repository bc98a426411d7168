# Upgrades npm packages and runs the tests. Their code gets no secret, and no host but your registry.
#
#   picket run --policy dependency-upgrade.yaml --allow-registry npm --name upgrade \
#     --bundle ../review -- sh -c 'npm update && npm test'
workspace:
  mode: review
  writable_paths: [package.json, "package-lock.json*", node_modules, test-results]
  readonly_paths: [.git]
  hidden_paths: ["**/.env", "**/.env.local", "*.pem", "*.key"]
commands:
  deny: [npm publish, git push, "curl ... | sh", "wget ... | sh"]
  timeouts: {npm test: 15m}
network:
  default: deny
secrets:
  deny: ["*_TOKEN", "*_KEY", "*_SECRET"]
limits: {timeout: 30m, pids: 1024, disk: 5G, max_output: 20M}
artifacts:
  capture: [git diff, test-results/, command-log.jsonl]
