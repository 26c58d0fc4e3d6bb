pipelines:
  default:
    stages:
      - {type: score, providers: [ours, lexical], fields: [title, brand, rating]}
