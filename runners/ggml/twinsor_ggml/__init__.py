"""Twinsor's runner for ggml, which it loads with ctypes."""
