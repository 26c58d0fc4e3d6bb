# yaml-language-server: $schema=../schemas/policy.json
# Cheap and fast: merge your retrievers' lists, match words by field, and let ratings break ties.
deadline_ms: 200

pipelines:
  default:
    stages:
      # Reads each candidate's `ranks`. With only one retriever, remove this stage, and write
      # `first_stage` for `fuse` in the blend.
      - {type: fuse}
      - {type: score, name: words, providers: [lexical]}
      # Earlier stages go by their names, and numeric fields by item.FIELD.
      - type: blend
        weights: {words: 0.6, fuse: 0.3, item.rating: 0.1}

rules:
  - {name: sold-out, action: hide, where: 'has(item.stock) && item.stock == 0'}
