"""What a policy file may refer to: names, other files and trained models."""
