"""The runner for ONNX Runtime: each op is a model of one node, on the CPU provider."""
