# Every section at once, for reference.
workspace:
  mode: ephemeral            # review | workspace-write | read-only | ephemeral (review, then discarded)
  repo_ref: feature-branch   # work on a fresh checkout of this ref; its commit is recorded
  writable_paths: [src, tests]
  readonly_paths: [vendor]
  hidden_paths: ["**/.env", "**/*.pem"]
  review_paths: [".github/workflows/**"]   # apply asks for these by name
commands:
  default: allow             # allow | require_approval | deny
  auto_allow: [git status, npm test]
  require_approval: [npm install, git push]
  deny: ["rm -rf /", "curl ... | sh"]
network:
  default: deny              # deny | require_approval | allow
  allow:
    - packages.example.com
    - {host: api.example.com, methods: [GET], paths: ["/repos/acme/**"]}
  deny: [uploads.example.com]
  hosts: {packages.example.com: 127.0.0.1}   # fixed answers: a mirror, a mock
  ca_files: [corporate-ca.pem]               # trusted upstream, beside the system's
  unix_sockets: [/run/build-cache.sock]      # host sockets that may be reached
secrets:
  expose: [READ_TOKEN]                       # the real value, masked in all that Picket writes
  inject: [{env: API_TOKEN, hosts: [api.example.com]}]   # the guest holds only a placeholder
  deny: [CLOUD_ADMIN_TOKEN]
syscalls:
  deny: [mknodat]
limits: {timeout: 30m, memory: 2G, cpus: 2, pids: 512, disk: 10G, max_output: 50M}
approvals: {timeout: 5m}
artifacts:
  capture: [git diff, test-results/, command-log.jsonl]
