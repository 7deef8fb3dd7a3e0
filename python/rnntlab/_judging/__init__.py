"""`verify` and `bench` for Python losses. Only `kernel` and `autograd_calls` import PyTorch."""
