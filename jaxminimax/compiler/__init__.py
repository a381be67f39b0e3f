"""Compiles a scan to one CPU kernel, through LLVM. `cpu.run` is the way in.

docs/engines.md explains how. llvmlite is imported only when the first kernel is needed.
"""
