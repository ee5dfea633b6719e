"""The two forms of a model, a TensorFlow graph and ONNX: their passes, and the translations between them.

To add an ONNX operator, write it once in `onnx_operators/`, in terms of plainer ones. `lowering/` maps those plain ones
to TensorFlow, and `formats/coreml/mil_operators.py` maps them to Core ML. To make a graph faster, add a file to
`onnx/passes/` or `tensorflow/passes/`.
"""
