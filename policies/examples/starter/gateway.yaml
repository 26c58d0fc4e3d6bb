# yaml-language-server: $schema=schemas/gateway.json
# What the operator runs. Secrets are only ever named here, never written.
providers:
  local: {type: local, model: cross-encoder/ms-marco-MiniLM-L6-v2}
  # cohere: {type: cohere, model: rerank-v3.5, api_key_env: COHERE_API_KEY}
  # jina: {type: jina, model: jina-reranker-v2-base-multilingual, api_key_env: JINA_API_KEY}
  # llm: {type: llm, model: gpt-6-luna, api_key_env: OPENAI_API_KEY}

# admin_key_env: ADMIN_API_KEY
