# yaml-language-server: $schema=../schemas/policy.json
# One shop in many languages: the request's `locale` and its text choose the model.
pipelines:
  default:
    stages:
      # `lexical` stems words and copes with Chinese, Japanese, Korean and Thai,
      # but does not translate.
      - {type: score, providers: [local, lexical], depth: 100}

rules:
  - {name: sold-out, action: hide, where: 'has(item.stock) && item.stock == 0'}
