"""The parts that policy files are made of: YAML with line numbers, references and conditions."""
