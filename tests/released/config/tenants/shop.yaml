deadline_ms: 30000
log: {retention_days: 3650, capture: 1}
expansion: {model: ../expansion.model}
pipelines:
  default: {}
  expanded:
    stages: [{type: score, providers: [lexical], expand: true}]
  trees:
    stages: [{type: score, providers: [lexical]}, {type: ltr, model: ../trees.json}]
  network:
    stages: [{type: score, providers: [lexical]}, {type: ltr, model: ../network.json}]
routes:
  - {when: "query == 'tekkies'", pipeline: expanded}
experiments:
  - {name: learned, mode: split, variant: trees}
  - {name: shadowed, mode: shadow, control: expanded, variant: network}
