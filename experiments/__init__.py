"""Experiments, which use only the public names of jaxminimax."""
