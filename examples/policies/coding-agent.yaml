# An agent that works on code, and whose changes wait for `picket apply`.
#
#   picket run --policy coding-agent.yaml --allow-registry npm --name fix --bundle ../review -- AGENT
#
# Put your model's host and key in place of api.example.com and MODEL_API_KEY.
workspace:
  mode: review
  hidden_paths: ["**/.env", "**/.env.local", "**/*.pem", "**/*.key"]
  review_paths: [".github/workflows/**", .gitlab-ci.yml]
commands:
  require_approval: [npm install, pip install, git push]
  deny: ["rm -rf /", "curl ... | sh", "wget ... | sh"]
network:
  default: require_approval
  allow: ["api.example.com:443"]
secrets:
  inject: [{env: MODEL_API_KEY, hosts: ["api.example.com:443"]}]
limits: {timeout: 1h, pids: 1024, disk: 10G, max_output: 50M}
approvals: {timeout: 5m}
artifacts:
  capture: [git diff, test-results/, command-log.jsonl]
