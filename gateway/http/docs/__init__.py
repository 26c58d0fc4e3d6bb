"""The OpenAPI document and the page that is written from it."""
