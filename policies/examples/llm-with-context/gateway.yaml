# yaml-language-server: $schema=schemas/gateway.json
# Set OPENAI_API_KEY to use the LLM. Until then its stage is passed over, and the local
# models' order stands.
providers:
  llm:
    type: llm
    model: gpt-6-luna
    api_key_env: OPENAI_API_KEY
    timeout_ms: 2000
    # base_url: http://localhost:8000/v1 # Any server with OpenAI's chat API; add its `price`.
  local: {type: local, model: cross-encoder/ms-marco-MiniLM-L6-v2}
  embedding: {type: embedding, model: sentence-transformers/all-MiniLM-L6-v2}
