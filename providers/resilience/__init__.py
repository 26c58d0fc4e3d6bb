"""What stands between a stage and a provider: fallback, cache, retries and the breaker."""
