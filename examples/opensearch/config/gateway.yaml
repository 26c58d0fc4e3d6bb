providers:
  local: {type: local, model: cross-encoder/ms-marco-MiniLM-L6-v2}
