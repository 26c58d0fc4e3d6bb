"""Admission control: fair shares of a worker's event loop, and load shedding."""
