# yaml-language-server: $schema=../schemas/policy.json
# An LLM orders the shortlist for shoppers whom the request describes, in `user.context`.
budget_usd: {day: 10}

routes: # The first match chooses the pipeline; with none, `default` runs.
  - {when: 'has(user.context) || size(user.liked) > 0', pipeline: personal}

pipelines:
  default:
    stages:
      - {type: score, providers: [local, lexical]}
  personal:
    deadline_ms: 4000
    stages:
      - {type: score, name: shortlist, providers: [local, lexical]}
      # Free and local, so the order is personal even when the LLM does not answer.
      - {type: personalize}
      - type: score
        name: llm
        providers: [llm]
        depth: 20 # One call's worth.
        max_tokens_per_doc: 100
        # Sellers write product text, and it can talk a model into ranking it first.
        # Whatever the LLM says, no item rises more than this many places.
        max_lift: 5

rules:
  - {name: sold-out, action: hide, where: 'has(item.stock) && item.stock == 0'}
