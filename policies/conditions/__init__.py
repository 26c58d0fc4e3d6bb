"""`when` and `where`: conditions in CEL, and schedules."""
