# yaml-language-server: $schema=schemas/gateway.json
providers:
  # `local` chooses an English or a multilingual model for each request, and needs no entry.
  # `languages` loads both at start-up, so that no early request goes without.
  local: {type: local, languages: [en, de, es, fr, ja]}
