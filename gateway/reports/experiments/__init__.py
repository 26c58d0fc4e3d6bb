"""An experiment's report: its metrics, intervals and verdict."""
