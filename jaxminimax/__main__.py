"""Lets `python -m jaxminimax` run the commands."""

from jaxminimax.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
