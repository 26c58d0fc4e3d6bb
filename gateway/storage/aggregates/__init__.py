"""What an aggregate is built from: the log as a stream of changes, and a batch of writes."""
