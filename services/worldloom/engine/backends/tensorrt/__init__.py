"""The segments as TensorRT engines: `worldloom compile` builds them, and `--backend tensorrt` runs them."""
