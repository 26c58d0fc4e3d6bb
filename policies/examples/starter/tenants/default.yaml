# yaml-language-server: $schema=../schemas/policy.json
# One tenant's policy. The file's name is the tenant's, and edits apply as you save.

# Without keys, a tenant is served on loopback only, and only while it is the only one.
# api_keys_env: [SHOP_API_KEY]

deadline_ms: 3000

pipelines:
  default:
    stages:
      - type: score
        providers: [local] # A fallback order, such as [cohere, local].

rules:
  - {name: sold-out, action: hide, where: 'has(item.stock) && item.stock == 0'}
