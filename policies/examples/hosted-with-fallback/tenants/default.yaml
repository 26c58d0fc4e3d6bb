# yaml-language-server: $schema=../schemas/policy.json
# A hosted reranker whose outages, rate limits and bills cannot take your search down.
deadline_ms: 2000 # For everything, fallbacks included.
budget_usd: {day: 20, month: 400} # At a cap, only the free providers run.
cache: {ttl_s: 3600} # The same query and document are paid for once an hour.

pipelines:
  default:
    stages:
      - type: score
        providers: [cohere, jina, local, lexical] # The first to answer in time wins.
        # Only title, name, text and description reach a vendor. `fields` chooses others.
        max_tokens_per_doc: 256
        depth: 100 # Any further candidates follow in their order.

rules:
  # What a rule hides is never sent to a vendor.
  - {name: sold-out, action: hide, where: 'has(item.stock) && item.stock == 0'}
