"""Writes LLVM's text for the host's CPU, and turns it into machine code through llvmlite."""

import contextlib
import ctypes
import functools
import struct
import threading
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from jaxminimax.compiler.job import Unsupported
from jaxminimax.compiler.writer import BOOL, INDEX, Index, Scalar, Value, Writer, lanes_of

_INTRINSICS = {"fma", "sqrt", "fabs", "floor", "ceil", "round", "roundeven"}
_LONGEST_GAP = 4  # Up to this step, lanes are loaded with what lies between them, and shuffled.
_LOCK = threading.Lock()

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_FEATURES = llvm.get_host_cpu_features()


def host_vector_bytes() -> int:
    """The widest vectors that the host has. Every 64-bit x86 and ARM has at least 16 bytes."""
    return 64 if _FEATURES.get("avx512f") else 32 if _FEATURES.get("avx2") else 16


class LlvmWriter(Writer):
    """Writes one function's body. Large scratch arrays lie one after another at `%scratch`."""

    fuses = _FEATURES.get("fma", True)  # Only x86 may lack it.

    def __init__(self, vector_bytes: int, unrolled: tuple[int, int]) -> None:
        self.vector_bytes, self.unrolled, self.scratch_bytes = vector_bytes, unrolled, 0
        self._declarations: dict[str, str] = {}
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def text(self, signature: str) -> str:
        attributes = f'nounwind "min-legal-vector-width"="{8 * self.vector_bytes}"'
        head = f"define void {signature} {attributes} {{"
        return "\n".join(
            [*self._declarations.values(), head, *self._entry, *self._lines, "ret void }"]
        )

    def let(self, text: str) -> str:
        self._lines.append(f"%{(name := self._fresh())} = {text}")
        return f"%{name}"

    def instruction(self, name: str, dtype: np.dtype, *operands: Scalar) -> Value:
        lanes = lanes_of(*operands)
        if name == "select":
            condition, *cases = operands
            parts = (
                self._typed(condition, lanes_of(condition)),
                *(self._typed(x, lanes) for x in cases),
            )
            text = ", ".join(parts)
        elif len(operands) == 1:
            text = f"{self._typed(operands[0], lanes)} to {_type(dtype, lanes)}"
        else:
            text = f"{self._typed(operands[0], lanes)}, {self._name(operands[1], lanes)}"
        return Value(self.let(f"{name} {text}"), dtype, lanes)

    def compare(self, predicate: str, a: Scalar, b: Scalar) -> Value:
        return self.instruction(
            f"{'fcmp' if a.dtype.kind == 'f' else 'icmp'} {predicate}", BOOL, a, b
        )

    def function(self, name: str, *operands: Scalar) -> Value:
        dtype, lanes = operands[0].dtype, lanes_of(*operands)
        if name in _INTRINSICS:
            callee = f"llvm.{name}.{_suffix(dtype, lanes)}"
        elif lanes == 1:
            callee = c_function(name + "f" * (dtype.itemsize == 4))
        else:
            results = self.scratch(dtype, 1, lanes)
            sources = [self.scratch(x.dtype, 1, lanes) for x in operands]
            for source, x in zip(sources, operands, strict=True):
                self.store(source, x, self.across(lanes))
            for lane in map(self.index, self.each(lanes)):
                entries = (self.load(source, dtype, lane) for source in sources)
                self.store(results, self.function(name, *entries), lane)
            return self.load(results, dtype, self.across(lanes))
        arguments = [self._typed(x, lanes) for x in operands]
        return Value(self.call(_type(dtype, lanes), callee, *arguments), dtype, lanes)

    def call(self, result: str, callee: str, *arguments: str) -> str:
        """Calls a function on arguments that are each a type, a space and a name."""
        types = (a[: a.index(">") + 1] if a[0] == "<" else a.split()[0] for a in arguments)
        self._declarations[callee] = f"declare {result} @{callee}({', '.join(types)})"
        text = f"call {result} @{callee}({', '.join(arguments)})"
        return (self._lines.append(text) or "") if result == "void" else self.let(text)

    def scratch(self, dtype: np.dtype, count: int, lanes: int = 1) -> str:
        name, size = f"%{self._fresh()}", -(-count * lanes * dtype.itemsize // 64) * 64
        # A small array goes on the stack, from which LLVM moves it to registers.
        if count <= self.unrolled[0] or size <= 4 * self.vector_bytes:
            self._entry.append(f"{name} = alloca [{max(size, 64)} x i8], align 64")
        else:
            self._entry.append(f"{name} = getelementptr i8, ptr %scratch, i64 {self.scratch_bytes}")
            self.scratch_bytes += size
        return name

    def address(self, pointer: str, dtype: np.dtype, offset: Scalar) -> str:
        """The typed address of an entry, or of one for each lane."""
        lanes = lanes_of(offset)
        name = self.let(
            f"getelementptr {_type(dtype)}, ptr {pointer}, {self._typed(offset, lanes)}"
        )
        return f"ptr {name}" if lanes == 1 else f"<{lanes} x ptr> {name}"

    def load(self, pointer: Any, dtype: np.dtype, index: Index) -> Value:
        lanes, step, kind = index.lanes, index.step, _type(dtype, index.lanes)
        self.scattered_loads += lanes > 1 and step != 1
        if lanes_of(index.variable) > 1 or not 0 <= step <= _LONGEST_GAP:
            places = self.address(pointer, dtype, index.value())
            callee = f"llvm.masked.gather.{_suffix(dtype, lanes)}.v{lanes}p0"
            rest = "i32 1", self._typed(np.True_, lanes), f"{kind} poison"
            return Value(self.call(kind, callee, places, *rest), dtype, lanes)
        span, place = (lanes - 1) * step + 1, self.address(pointer, dtype, index.first())
        x = Value(self.let(f"load {_type(dtype, span)}, {place}, align 1"), dtype, span)
        return x if step <= 1 else self.shuffle(x, x, range(0, span, step))

    def store(self, pointer: Any, x: Scalar, index: Index) -> None:
        lanes = index.lanes
        if lanes_of(index.variable) > 1 or index.step not in (0, 1):
            places = self.address(pointer, x.dtype, index.value())
            callee = f"llvm.masked.scatter.{_suffix(x.dtype, lanes)}.v{lanes}p0"
            rest = "i32 1", self._typed(np.True_, lanes)
            self.call("void", callee, self._typed(x, lanes), places, *rest)
        else:
            place = self.address(pointer, x.dtype, index.first())
            self._lines.append(f"store {self._typed(x, lanes)}, {place}, align 1")

    def prefetch(self, pointer: Any, dtype: np.dtype, index: Index, count: int) -> None:
        """Starts to fetch the cache lines of neighbouring entries, which need not exist."""
        for entry in range(0, count, 64 // dtype.itemsize):
            place = self.address(pointer, dtype, (index + entry).first())
            self.call("void", "llvm.prefetch.p0", place, "i32 0", "i32 3", "i32 1")

    @contextlib.contextmanager
    def loop(self, count: Scalar) -> Iterator[Value]:
        i = self._fresh()
        self._lines += [
            f"br label %{i}.before\n{i}.before:\nbr label %{i}.test\n{i}.test:",
            f"%{i} = phi i64 [0, %{i}.before], [%{i}.next, %{i}.again]",
            f"%{i}.more = icmp slt i64 %{i}, {self._name(count, 1)}",
            f"br i1 %{i}.more, label %{i}.body, label %{i}.after\n{i}.body:",
        ]
        yield Value(f"%{i}", INDEX)
        self._lines += [
            f"br label %{i}.again\n{i}.again:\n%{i}.next = add nsw i64 %{i}, 1",
            f"br label %{i}.test\n{i}.after:",
        ]

    @contextlib.contextmanager
    def when(self, condition: Scalar) -> Iterator[None]:
        i = self._fresh()
        self._lines.append(f"br {self._typed(condition, 1)}, label %{i}, label %{i}.after\n{i}:")
        yield
        self._lines.append(f"br label %{i}.after\n{i}.after:")

    def ramp(self, step: int, lanes: int) -> Value:
        return Value(f"<{', '.join(f'i64 {step * lane}' for lane in range(lanes))}>", INDEX, lanes)

    def shuffle(self, a: Value, b: Value, picks: Any) -> Value:
        left, right = self._typed(a, a.lanes), self._typed(b, a.lanes)
        if len(picks) == 1:
            return Value(self.let(f"extractelement {left}, i32 {picks[0]}"), a.dtype)
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return Value(self.let(f"shufflevector {left}, {right}, {mask}"), a.dtype, len(picks))

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _typed(self, x: Scalar, lanes: int) -> str:
        return f"{_type(x.dtype, lanes)} {self._name(x, lanes)}"

    def _name(self, x: Scalar, lanes: int) -> str:
        """A number's name, once it is in all of these lanes."""
        if not isinstance(x, Value):
            floating = x.dtype.kind == "f"
            text = f"0x{struct.pack('>d', x).hex()}" if floating else str(int(x))  # pyright: ignore
            return text if lanes == 1 else f"splat ({_type(x.dtype)} {text})"
        if x.lanes == lanes:
            return x.handle
        kind = _type(x.dtype, lanes)
        one = self.let(f"insertelement {kind} poison, {_type(x.dtype)} {x.handle}, i32 0")
        return self.let(
            f"shufflevector {kind} {one}, {kind} poison, <{lanes} x i32> zeroinitializer"
        )


@functools.cache
def _type(dtype: np.dtype, lanes: int = 1) -> str:
    names = {"float32": "float", "float64": "double", "bool": "i1"}
    one = names.get(dtype.name, f"i{8 * dtype.itemsize}")
    return one if lanes == 1 else f"<{lanes} x {one}>"


def _suffix(dtype: np.dtype, lanes: int) -> str:
    return f"v{lanes}" * (lanes > 1) + f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


@functools.cache
def c_function(name: str) -> str:
    """Lets compiled code call a function of the C library, whose absence LLVM would abort on."""
    try:
        function = getattr(ctypes.CDLL(None), name)
    except AttributeError:
        raise Unsupported(f"{name} is not in this system's C library") from None
    llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return name


def machine_code(text: str, name: str, optimised: bool = True) -> int:
    """The address of a function of the text. It is never freed, so exit cannot pull it away."""
    with _LOCK:
        machine, context = _machine(optimised), llvm.create_context()
        module, passes = llvm.parse_assembly(text, context), llvm.create_new_module_pass_manager()
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        passes.add_sroa_pass()
        if optimised:
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
            passes.add_loop_rotate_pass()
            passes.add_new_gvn_pass()
        passes.add_aggressive_dce_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        linker = _linker()
        linker.add_object_file(llvm.ObjectFileRef.from_data(machine.emit_object(module)))
        linker.finalize_object()
        module.close()
        return linker.get_function_address(name)


@functools.cache
def _machine(optimised: bool | None) -> Any:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), _FEATURES.flatten(), 2 if optimised else 0, jit=True
    )


@functools.cache
def _linker() -> Any:
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(None))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))
    return linker
