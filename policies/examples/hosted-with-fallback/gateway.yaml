# yaml-language-server: $schema=schemas/gateway.json
# Set COHERE_API_KEY and JINA_API_KEY to use the vendors. Until then the local model answers,
# and `meta.attempts` says why.
providers:
  cohere:
    type: cohere
    model: rerank-v3.5
    api_key_env: COHERE_API_KEY
    timeout_ms: 600 # After this long the next provider takes over.
  jina:
    type: jina
    model: jina-reranker-v2-base-multilingual
    api_key_env: JINA_API_KEY
    timeout_ms: 600
  local: {type: local, model: cross-encoder/ms-marco-MiniLM-L6-v2}
