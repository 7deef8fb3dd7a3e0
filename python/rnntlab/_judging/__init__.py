"""`verify` and `bench` for Python losses. Only `kernel`, `loading` and `autograd_calls` import PyTorch as they load."""
