"""The provider that matches the query's words."""
