"""Writes one thread's program for a Mosaic GPU kernel, in MLIR."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from jax.experimental.mosaic.gpu import utils
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, gpu, llvm, scf

from jaxminimax.compiler.job import Unsupported
from jaxminimax.compiler.writer import BOOL, INDEX, Index, Scalar, Value, Writer

THREADS = 128  # In a block: one warpgroup.


class MosaicWriter(Writer):
    """Every array is unrolled, so a thread keeps its series in registers."""

    vector_bytes, fuses, unrolled = 0, True, (256, 256)

    def __init__(self) -> None:
        self._entry = self._constant(np.int64(0)).owner  # Scratch goes before it, outside loops.

    def thread(self) -> Index:
        """The thread's number in the whole grid."""
        numbers = gpu.block_id(gpu.Dimension.x), gpu.thread_id(gpu.Dimension.x)
        block, within = (Value(arith.index_cast(_type(INDEX), n), INDEX) for n in numbers)
        return self.index(block) * THREADS + self.index(within)

    def pointer(self, buffer: Any) -> Any:
        return utils.memref_ptr(buffer)

    def instruction(self, name: str, dtype: np.dtype, *operands: Scalar) -> Value:
        if name == "frem":
            raise Unsupported("the remainder of floats")
        return self._create(f"llvm.{name}", dtype, operands)

    def compare(self, predicate: str, a: Scalar, b: Scalar) -> Value:
        floating = a.dtype.kind == "f"
        write, names = (
            (arith.cmpf, arith.CmpFPredicate) if floating else (arith.cmpi, arith.CmpIPredicate)
        )
        chosen = getattr(names, predicate.upper() if floating else predicate)
        return Value(write(chosen, self._handle(a), self._handle(b)), BOOL)

    def function(self, name: str, *operands: Scalar) -> Value:
        if name == "nextafter":
            raise Unsupported(name)
        name = {"fabs": "absf", "pow": "powf"}.get(name, name)
        return self._create(f"math.{name}", operands[0].dtype, operands)

    def scratch(self, dtype: np.dtype, count: int, lanes: int = 1) -> Any:
        with ir.InsertionPoint(self._entry):
            size = self._constant(np.int64(max(count, 1)))
            return llvm.alloca(ir.Type.parse("!llvm.ptr"), size, _type(dtype), alignment=16)

    def load(self, pointer: Any, dtype: np.dtype, index: Index) -> Value:
        """Several lanes are neighbouring entries, aligned to their total size."""
        kind = _type(dtype) if index.lanes == 1 else ir.VectorType.get((index.lanes,), _type(dtype))
        return Value(llvm.load(kind, self._address(pointer, dtype, index)), dtype, index.lanes)

    def store(self, pointer: Any, x: Scalar, index: Index) -> None:
        llvm.store(self._handle(x), self._address(pointer, x.dtype, index))

    @contextlib.contextmanager
    def loop(self, count: Scalar) -> Iterator[Value]:
        loop = scf.ForOp(*map(self._handle, (np.int64(0), count, np.int64(1))))
        with ir.InsertionPoint(loop.body):
            yield Value(loop.induction_variable, INDEX)
            scf.yield_([])

    @contextlib.contextmanager
    def when(self, condition: Scalar) -> Iterator[None]:
        with utils.when(self._handle(condition)):
            yield

    def _address(self, pointer: Any, dtype: np.dtype, index: Index) -> Any:
        return utils.getelementptr(pointer, [self._handle(index.first())], _type(dtype))

    def _create(self, name: str, dtype: np.dtype, operands: Any) -> Value:
        operation = ir.Operation.create(name, [_type(dtype)], [*map(self._handle, operands)])
        return Value(operation.result, dtype)

    def _handle(self, x: Scalar) -> Any:
        return x.handle if isinstance(x, Value) else self._constant(x)

    def _constant(self, x: np.generic) -> Any:
        number = float(x) if x.dtype.kind == "f" else int(x.view(f"i{x.dtype.itemsize}"))  # pyright: ignore
        return arith.constant(_type(x.dtype), number)


def _type(dtype: np.dtype) -> Any:
    return utils.dtype_to_ir_type(dtype)
