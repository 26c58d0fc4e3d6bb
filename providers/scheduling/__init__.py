"""Sharing the processor fairly: the event loop, and the threads that run local models."""
