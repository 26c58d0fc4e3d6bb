api_keys_env: [ON_LOCAL_KEY]
deadline_ms: 30000
log: {retention_days: 3650}
pipelines:
  default: {}
  model:
    stages: [{type: score, providers: [local]}]
experiments:
  - {name: cross-encoder, mode: interleave, variant: model}
