"""What editors publish: its versions, and how the latest reaches every worker."""
