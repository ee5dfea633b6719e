"""ONNX graphs: building and editing them, and the passes that tidy them. Operators are added in `onnx_operators/`."""
