"""Compiles a scan to one kernel: `cpu.run` through LLVM, and `gpu.run` through Mosaic GPU.

docs/engines.md explains how. Each backend is imported only when it is first needed.
"""
