# yaml-language-server: $schema=../schemas/policy.json
# A gift shop's policy: relevance first, then the business. Add "explain": true to a request
# to see what each stage and rule did to each item.
pipelines:
  default:
    stages:
      - {type: score, providers: [local, lexical], depth: 100}
      # Among equally relevant items, prefer the well rated, the profitable and the new.
      - type: blend
        weights: {score: 0.85, item.rating: 0.07, item.margin: 0.04, recency(item.added): 0.04}
      # Relevant items trade places to suit `user.context` and `user.liked`.
      - {type: personalize}
      # Keep the first page from being all of one kind. If every request has such fields, add
      # `fields: [category, brand]` to compare those in place of the text.
      - {type: diversify, relevance_weight: 0.85, positions: 10}

# Whatever their order here, rules run as hide and keep, then boost, bury, collapse,
# limit and pin.
# `when` chooses requests, and `where` chooses items.
rules:
  - {name: sold-out, action: hide, where: 'has(item.stock) && item.stock == 0'}
  - name: adults-only
    action: hide
    when: 'user.attributes.age < 18'
    on_unknown: match # Also when the age is not known.
    where: 'has(item.category) && item.category == "wine"' # Or `on_unknown` would apply here too.
  - name: affordable
    action: keep
    when: 'has(user.attributes.balance)'
    where: '!has(item.price) || item.price <= user.attributes.balance'
  - {name: own-brand, action: boost, where: 'item.brand == "Tansy & Thorn"', by: 1.1}
  # To rehearse a campaign, add --at 2027-12-10T09:00:00Z to `rerank-gateway rank`.
  - name: christmas-food
    action: boost
    where: 'item.category == "food"'
    by: 1.5
    from: 2027-12-01T00:00:00Z
    until: 2027-12-26T00:00:00Z
  - {name: clearance-last, action: bury, where: 'item.clearance'}
  - {name: variety, action: limit, field: brand, at_most: 3, within: 10}
  - {name: gift-card, action: pin, id: gift-card, position: 2, when: 'query.contains("gift")'}

# A sheet with a row for each query and item, which a merchandiser can keep.
curations: [../curations.csv]
