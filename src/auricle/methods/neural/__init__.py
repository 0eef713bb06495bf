"""Runners for trained networks. They use ONNX Runtime and never import PyTorch."""
