"""Saving games, strategies and states to files that hold data and no code."""

from jaxminimax.storage.files import load, save
from jaxminimax.storage.registry import register

__all__ = ["load", "register", "save"]
