"""Runs the notebooks, each in a kernel of its own. It changes no file unless given --write."""

import argparse
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

LARGEST_FILE = 400_000
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def executed(path: Path) -> str:
    """The notebook with fresh outputs, and no trace of when or where it ran."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        # The kernel is reached through private socket files, where the system has them.
        sockets = {} if sys.platform == "win32" else {"transport": "ipc", "ip": f"{folder}/kernel"}
        options = {"timeout": 600, "record_timing": False, "coalesce_streams": True}
        NotebookClient(notebook, config=Config(KernelManager=sockets), **options).execute()
    notebook.metadata = nbformat.from_dict(METADATA)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    if not any("image/png" in output.get("data", ()) for output in outputs):
        raise ValueError("it shows no picture")
    # Warnings name the files that they come from.
    if warnings := [output.text for output in outputs if output.get("name") == "stderr"]:
        raise ValueError(f"it writes to stderr: {warnings[0]}")
    text = nbformat.writes(notebook) + "\n"
    if len(text.encode()) > LARGEST_FILE:
        raise ValueError(f"it is larger than {LARGEST_FILE:,} bytes")
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="by default, all of them")
    parser.add_argument("--write", action="store_true", help="store the new outputs")
    options = parser.parse_args()
    failures = 0
    for path in options.paths or sorted(Path(__file__).parent.glob("*.ipynb")):
        try:
            text = executed(path)
        except (CellExecutionError, OSError, ValueError) as error:
            failures += 1
            print(f"FAILED {path.name}: {error}", flush=True)
            continue
        if options.write:
            path.write_text(text, encoding="utf-8")
        print(f"ok     {path.name}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
