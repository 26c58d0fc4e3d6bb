# yaml-language-server: $schema=schemas/gateway.json
providers:
  # Matches a query in one language with products in another. It is downloaded on first use,
  # and is larger and slower than the English model.
  multilingual: {type: local, model: cross-encoder/mmarco-mMiniLMv2-L12-H384-v1}
  english: {type: local, model: cross-encoder/ms-marco-MiniLM-L6-v2}
