# yaml-language-server: $schema=schemas/gateway.json
# Everything runs in the gateway's own process, so no key is needed.
providers:
  local: {type: local, model: cross-encoder/ms-marco-MiniLM-L6-v2}
  embedding: {type: embedding, model: sentence-transformers/all-MiniLM-L6-v2}
  lexical: {type: lexical, weights: {title: 3, category: 2, brand: 2, description: 1}}
