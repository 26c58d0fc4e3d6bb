# yaml-language-server: $schema=../schemas/policy.json
# One shop in many languages: the request's `locale` chooses the model.
routes:
  - {when: 'locale.startsWith("en")', pipeline: english}

pipelines:
  default: # Every other locale, and requests that name none.
    stages:
      # `lexical` ignores accents and copes with Chinese, Japanese, Korean and Thai,
      # but does not translate.
      - {type: score, providers: [multilingual, lexical], depth: 100}
  english:
    stages:
      - {type: score, providers: [english, lexical], depth: 100}

rules:
  - {name: sold-out, action: hide, where: 'has(item.stock) && item.stock == 0'}
