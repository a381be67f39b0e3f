"""Every example in the README and the manual runs, under JAX's default settings."""

import functools
import re
from pathlib import Path

import jax
import pytest

from jaxminimax.scans import engines
from jaxminimax.scans.primitive import loop_p
from jaxminimax.scans.program import blank

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.manual
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run_and_lower_for_cuda(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, loops, usual = {"__name__": "__main__"}, [], engines.on_cpu

    def noted(loop, *operands):
        loops.append((jax.config.jax_enable_x64, loop, [*map(blank, operands)]))
        return usual(loop, *operands)

    monkeypatch.setattr(engines, "on_cpu", noted)
    jax.clear_caches()
    with (
        jax.enable_x64(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        for example in examples(page):
            exec(compile(example, page.name, "exec"), names)
        # Only its loops make a program for a GPU differ from one for a CPU.
        for x64, loop, types in list(loops):
            with jax.enable_x64(x64):
                traced = jax.jit(functools.partial(loop_p.bind, loop=loop)).trace(*types)
                traced.lower(lowering_platforms=("cuda",))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)\s]*\)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
