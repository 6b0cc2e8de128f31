"""What running a model takes: tokenizers, devices, weight files and fast decoding."""
