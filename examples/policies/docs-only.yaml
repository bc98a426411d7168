# An agent that may read the code, and change only the documentation.
#
#   picket run --policy docs-only.yaml --name docs -- AGENT
#
# Put your model's host and key in place of api.example.com and MODEL_API_KEY.
workspace:
  mode: review
  writable_paths: [docs, "*.md"]
  readonly_paths: [.git]
  hidden_paths: ["**/.env", "**/.env.local", "**/*.pem", "**/*.key"]
  # Later agents take their instructions from these.
  review_paths: [AGENTS.md, CLAUDE.md, GEMINI.md]
network:
  allow:
    - api.example.com:443
    - {host: "docs.example.com:443", methods: [GET, HEAD]}
secrets:
  inject: [{env: MODEL_API_KEY, hosts: ["api.example.com:443"]}]
limits: {timeout: 30m, disk: 1G, max_output: 10M}
