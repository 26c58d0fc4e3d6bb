"""A query's real candidates, for the console and `judge`. Serving never comes here."""
