deadline_ms: 10000    # Generous, so that a busy machine still scores every hit.
pipelines:
  default:
    stages:
      - {type: score, providers: [local], fields: [title, brand, description], max_tokens_per_doc: 128}
curations: [../curations.csv]
rules:
  - {name: sold-out, action: hide, where: 'has(item.stock) && item.stock == 0'}
