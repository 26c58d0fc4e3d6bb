"""Reading a policy from YAML, with each mistake at its line."""
