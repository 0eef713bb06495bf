"""The networks, in PyTorch. Inference uses their ONNX exports; see `auricle.methods.neural`."""
