# yaml-language-server: $schema=schemas/gateway.json
providers:
  quick: {type: local, model: cross-encoder/ms-marco-MiniLM-L2-v2} # Two layers.
  local: {type: local, model: cross-encoder/ms-marco-MiniLM-L6-v2} # Six layers.
