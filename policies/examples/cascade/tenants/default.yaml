# yaml-language-server: $schema=../schemas/policy.json
# For long candidate lists on few cores: a small model reads them all, and a better one reads
# only those that could reach the first page.
pipelines:
  default:
    stages:
      - {type: score, name: shortlist, providers: [quick, lexical]}
      # If this stage fails, the shortlist's order stands.
      - {type: score, providers: [local], depth: 20}

rules:
  - {name: sold-out, action: hide, where: 'has(item.stock) && item.stock == 0'}
