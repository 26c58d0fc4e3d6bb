"""Fine-tuning a cross-encoder for a `local` provider. Only `fitting` imports PyTorch."""
