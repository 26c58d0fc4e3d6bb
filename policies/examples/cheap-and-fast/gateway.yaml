# yaml-language-server: $schema=schemas/gateway.json
# No model, no network and no bill.
providers:
  lexical:
    type: lexical
    # The fields to match the query's words in, and what a match in each is worth.
    weights: {title: 3, name: 3, category: 2, brand: 1, text: 1}
