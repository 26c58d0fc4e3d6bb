"""Whatever scores documents against a query."""
