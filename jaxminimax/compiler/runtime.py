"""How XLA calls a CPU kernel: one handler, itself in machine code, for its foreign interface.

The handler finds the kernel by a hash, and shares its blocks of series with XLA's own threads. No
Python runs in a call, so there is no interpreter lock to take, and nothing to tear down at exit.
"""

import ctypes
import functools
import hashlib
import re
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxminimax.compiler.job import Unsupported
from jaxminimax.compiler.llvm import LlvmWriter, c_function, machine_code

TARGET = "jaxminimax_scan"
_BUCKETS = 4096
_MOST_KERNELS = 16_384  # Each takes two memory mappings, of which Linux allows 65,530.
_LOCK = threading.Lock()

# The fields of XLA's structures that the handler reads, as xla/ffi/api/c_api.h must declare them.
_STRUCTURES = {
    "CallFrame": "api ctx stage args rets attrs",
    "Args": "size types args",
    "Rets": "size types rets",
    "Attrs": "size types names attrs",
    "Buffer": "dtype data",
    "Error_Create_Args": "message errc",
    "Error_Destroy_Args": "error",
    "ThreadPool_Schedule_Args": "ctx task data",
}

_MISSING = "this program was compiled in another process: use jax.export to move a program"

_HANDLER = """
; A kernel: next in its bucket, hash, code, blocks, pieces, workers, scratch bytes for each worker,
; and the bytes of each result. A call: references, and the pieces taken, pieces done and workers
; so far; then its kernel, operands, results and scratch.
@missing = private constant [$LENGTH x i8] c"$MISSING\\00"
declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @usleep(i32)
declare i32 @madvise(ptr, i64, i32)

define private ptr @word(ptr %p, i64 %i) {
  %at = getelementptr i64, ptr %p, i64 %i
  %word = load ptr, ptr %at
  ret ptr %word
}
define private i64 @number(ptr %p, i64 %i) {
  %word = call ptr @word(ptr %p, i64 %i)
  %number = ptrtoint ptr %word to i64
  ret i64 %number
}
define private i64 @count(ptr %call, i64 %i, i64 %more) {
  %at = getelementptr i64, ptr %call, i64 %i
  %before = atomicrmw add ptr %at, i64 %more seq_cst
  ret i64 %before
}
define private ptr @data(ptr %buffers, i64 %i) {
  %buffer = call ptr @word(ptr %buffers, i64 %i)
  %data = call ptr @word(ptr %buffer, i64 3)
  ret ptr %data
}

; Takes pieces until none is left. A thread that starts after that touches nothing but the call.
define private void @work(ptr %call) {
  %kernel = call ptr @word(ptr %call, i64 4)
  %operands = call ptr @word(ptr %call, i64 5)
  %results = call ptr @word(ptr %call, i64 6)
  %all = call ptr @word(ptr %call, i64 7)
  %code = call ptr @word(ptr %kernel, i64 2)
  %blocks = call i64 @number(ptr %kernel, i64 3)
  %pieces = call i64 @number(ptr %kernel, i64 4)
  %bytes = call i64 @number(ptr %kernel, i64 6)
  %worker = call i64 @count(ptr %call, i64 3, i64 1)
  %offset = mul i64 %worker, %bytes
  %scratch = getelementptr i8, ptr %all, i64 %offset
  br label %take
take:
  %piece = call i64 @count(ptr %call, i64 1, i64 1)
  %some = icmp slt i64 %piece, %pieces
  br i1 %some, label %run, label %end
run:
  %low = mul i64 %piece, %blocks
  %high = add i64 %low, %blocks
  %first = sdiv i64 %low, %pieces
  %last = sdiv i64 %high, %pieces
  call void %code(ptr %operands, ptr %results, ptr %scratch, i64 %first, i64 %last)
  call i64 @count(ptr %call, i64 2, i64 1)
  br label %take
end:
  ret void
}
define private void @release(ptr %call) {
  %before = call i64 @count(ptr %call, i64 0, i64 -1)
  %last = icmp eq i64 %before, 1
  %unused = select i1 %last, ptr %call, ptr null
  call void @free(ptr %unused)
  ret void
}
define private void @help(ptr %call) {
  call void @work(ptr %call)
  call void @release(ptr %call)
  ret void
}

; Calls one of XLA's functions. Each takes a structure: its size, no extension, and its fields.
define private ptr @xla(ptr %frame, i64 %function, i64 %size, ptr %a, ptr %b, ptr %c) {
  %api = call ptr @word(ptr %frame, i64 2)
  %callee = call ptr @word(ptr %api, i64 %function)
  %fields = alloca {i64, ptr, ptr, ptr, ptr}
  %f0 = insertvalue {i64, ptr, ptr, ptr, ptr} zeroinitializer, i64 %size, 0
  %f1 = insertvalue {i64, ptr, ptr, ptr, ptr} %f0, ptr %a, 2
  %f2 = insertvalue {i64, ptr, ptr, ptr, ptr} %f1, ptr %b, 3
  %f3 = insertvalue {i64, ptr, ptr, ptr, ptr} %f2, ptr %c, 4
  store {i64, ptr, ptr, ptr, ptr} %f3, ptr %fields
  %result = call ptr %callee(ptr %fields)
  ret ptr %result
}

; Asks for huge pages, as NumPy does: fresh small ones cost more than the arithmetic.
define private void @enlarge_pages(ptr %data, i64 %bytes) {
  %large = icmp sge i64 %bytes, $HUGE
  br i1 %large, label %advise, label %end
advise:
  %address = ptrtoint ptr %data to i64
  %inside = and i64 %address, 4095
  %page = and i64 %address, -4096
  %start = inttoptr i64 %page to ptr
  %length = add i64 %bytes, %inside
  call i32 @madvise(ptr %start, i64 %length, i32 14)
  br label %end
end:
  ret void
}

define ptr @handler(ptr %frame) {
entry:
  %extension = call ptr @word(ptr %frame, i64 1)
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %find, label %extended
extended:
  %kind.at = getelementptr i64, ptr %extension, i64 1
  %kind = load i32, ptr %kind.at
  %asking = icmp eq i32 %kind, 1
  br i1 %asking, label %version, label %find
version:
  %metadata = call ptr @word(ptr %extension, i64 3)
  %version.at = getelementptr i64, ptr %metadata, i64 3
  store <3 x i32> <i32 0, i32 $MINOR, i32 0>, ptr %version.at, align 4
  ret ptr null
find:
  %attributes = call ptr @word(ptr %frame, i64 20)
  %attribute = call ptr @word(ptr %attributes, i64 0)
  %hash.at = call ptr @word(ptr %attribute, i64 1)
  %hash = load i64, ptr %hash.at, align 1
  %bucket = urem i64 %hash, $BUCKETS
  %head = getelementptr ptr, ptr inttoptr (i64 $TABLE to ptr), i64 %bucket
  br label %follow
follow:
  %link = phi ptr [%head, %find], [%kernel, %compare]
  %kernel = load atomic ptr, ptr %link acquire, align 8
  %none = icmp eq ptr %kernel, null
  br i1 %none, label %missing, label %compare
missing:
  %error = call ptr @xla(ptr %frame, i64 $Error_Create, i64 28, ptr @missing,
                         ptr inttoptr (i64 5 to ptr), ptr null)
  ret ptr %error
compare:
  %its = call i64 @number(ptr %kernel, i64 1)
  %found = icmp eq i64 %its, %hash
  br i1 %found, label %prepare, label %follow
prepare:
  %operands = call ptr @word(ptr %frame, i64 9)
  %results = call ptr @word(ptr %frame, i64 14)
  %count = call i64 @number(ptr %frame, i64 12)
  %sizes = getelementptr i64, ptr %kernel, i64 7
  br label %pages
pages:
  %i = phi i64 [0, %prepare], [%i.next, %pages]
  %scratch = call ptr @data(ptr %results, i64 %i)  ; The last result is the scratch.
  %bytes = call i64 @number(ptr %sizes, i64 %i)
  call void @enlarge_pages(ptr %scratch, i64 %bytes)
  %i.next = add i64 %i, 1
  %more = icmp slt i64 %i.next, %count
  br i1 %more, label %pages, label %choose
choose:
  %workers = call i64 @number(ptr %kernel, i64 5)
  %several = icmp sgt i64 %workers, 1
  br i1 %several, label %allocate, label %alone
allocate:
  %call = call ptr @malloc(i64 64)
  %failed = icmp eq ptr %call, null
  br i1 %failed, label %alone, label %share
alone:
  %code = call ptr @word(ptr %kernel, i64 2)
  %blocks = call i64 @number(ptr %kernel, i64 3)
  call void %code(ptr %operands, ptr %results, ptr %scratch, i64 0, i64 %blocks)
  ret ptr null
share:
  %c0 = insertvalue {[4 x i64], [4 x ptr]} zeroinitializer, i64 %workers, 0, 0
  %c1 = insertvalue {[4 x i64], [4 x ptr]} %c0, ptr %kernel, 1, 0
  %c2 = insertvalue {[4 x i64], [4 x ptr]} %c1, ptr %operands, 1, 1
  %c3 = insertvalue {[4 x i64], [4 x ptr]} %c2, ptr %results, 1, 2
  %c4 = insertvalue {[4 x i64], [4 x ptr]} %c3, ptr %scratch, 1, 3
  store {[4 x i64], [4 x ptr]} %c4, ptr %call
  %context = call ptr @word(ptr %frame, i64 3)
  br label %schedule
schedule:
  %n = phi i64 [1, %share], [%n.next, %scheduled]
  %refusal = call ptr @xla(ptr %frame, i64 $ThreadPool_Schedule, i64 40, ptr %context, ptr @help,
                           ptr %call)
  %accepted = icmp eq ptr %refusal, null
  br i1 %accepted, label %scheduled, label %refused
refused:
  call ptr @xla(ptr %frame, i64 $Error_Destroy, i64 24, ptr %refusal, ptr null, ptr null)
  call void @release(ptr %call)
  br label %scheduled
scheduled:
  %n.next = add i64 %n, 1
  %another = icmp slt i64 %n.next, %workers
  br i1 %another, label %schedule, label %join
join:
  ; This thread waits only for pieces that another has begun, so a busy pool cannot block it.
  call void @work(ptr %call)
  %pieces = call i64 @number(ptr %kernel, i64 4)
  br label %wait
wait:
  ; It polls, and then naps. To yield would cost a whole time slice on a busy machine.
  %polls = phi i64 [0, %join], [%polls.next, %pause], [%polls, %nap]
  %done.at = getelementptr i64, ptr %call, i64 2
  %done = load atomic i64, ptr %done.at acquire, align 8
  %finished = icmp eq i64 %done, %pieces
  br i1 %finished, label %end, label %pause
pause:
  %polls.next = add i64 %polls, 1
  %early = icmp slt i64 %polls, 200000
  br i1 %early, label %wait, label %nap
nap:
  call i32 @usleep(i32 1)
  br label %wait
end:
  call void @release(ptr %call)
  ret ptr null
}
"""


class Sharing(NamedTuple):
    """A kernel's blocks of series, the pieces that threads take them in, and the most threads."""

    blocks: int
    pieces: int
    workers: int


def buffers(writer: LlvmWriter, operands: int, results: int) -> list[str]:
    """Writes the code that finds a kernel's operands and results."""

    def word(pointer: str, i: int) -> str:
        return writer.let(f"load ptr, {writer.address(pointer, np.dtype('i8'), np.int64(i))}")

    groups = ("%operands", operands), ("%results", results)
    return [word(word(group, i), 3) for group, count in groups for i in range(count)]


def call(
    writer: LlvmWriter,
    sharing: Sharing,
    optimised: bool,
    operands: Sequence[jax.Array],
    results: Sequence[Any],
) -> list[jax.Array]:
    """Calls what was written, as a function that plays blocks `%first` up to `%last`."""
    text = writer.text(
        "@NAME(ptr %operands, ptr %results, ptr noalias %scratch, i64 %first, i64 %last)"
    )
    scratch = jax.ShapeDtypeStruct((sharing.workers, writer.scratch_bytes), np.uint8)
    sizes = [x.size * x.dtype.itemsize for x in (*results, scratch)]
    fields = (*sharing, writer.scratch_bytes, *sizes)
    key = int(hashlib.sha256(f"{text}{fields}{optimised}".encode()).hexdigest()[:15], 16)
    with _LOCK:
        table, kernels = _start()
        if key not in kernels:
            if len(kernels) >= _MOST_KERNELS:
                raise Unsupported("too many kernels")
            code = machine_code(text.replace("@NAME", f"@scan{key}"), f"scan{key}", optimised)
            kernels[key] = _forever([table[key % _BUCKETS], key, code, *fields])
            table[key % _BUCKETS] = ctypes.addressof(kernels[key])
    return list(jax.ffi.ffi_call(TARGET, [*results, scratch])(*operands, kernel=np.int64(key)))[:-1]


def _forever(words: Sequence[int]) -> Any:
    """The words, in memory that outlives the interpreter."""
    array = (ctypes.c_int64 * len(words))(*words)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(array))
    return array


@functools.cache
def _start() -> tuple[Any, dict[int, Any]]:
    """Registers the handler. Gives the table that it searches, and the kernels by their hashes."""
    table = _forever([0] * _BUCKETS)
    values = _interface() | {
        "TABLE": ctypes.addressof(table),
        "BUCKETS": _BUCKETS,
        "HUGE": 2**21 if sys.platform == "linux" else 2**62,
        "MISSING": _MISSING,
        "LENGTH": len(_MISSING) + 1,
    }
    for name in ("malloc", "free", "usleep", "madvise", "memcmp", "memcpy", "memset"):
        c_function(name)
    text = re.sub(r"\$(\w+)", lambda match: str(values[match[1]]), _HANDLER)
    handler = ctypes.CFUNCTYPE(None)(machine_code(text, "handler", optimised=False))
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler), platform="cpu")
    return table, {}


def _interface() -> dict[str, Any]:
    """The interface's version, and its functions' places, from the header that jaxlib ships."""
    header = (Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h").read_text("utf-8")
    header = re.sub(r"//.*", "", header)

    def fields(name: str) -> list[str]:
        (body,) = re.findall(rf"struct XLA_FFI_{name} {{(.*?)}}", header, re.DOTALL)
        return re.findall(r"(\w+)\)?;", body)

    major, minor = (
        re.findall(rf"#define XLA_FFI_API_{n} (\d+)", header)[0] for n in ("MAJOR", "MINOR")
    )
    for name, expected in (_STRUCTURES | {"Api": "api_version internal_api"}).items():
        if major != "0" or not " ".join(fields(name)[2:]).startswith(expected):
            raise RuntimeError(f"XLA's foreign function interface has changed its {name}")
    # The version takes three words, and every other field one.
    places = {name.removeprefix("XLA_FFI_"): i + 2 for i, name in enumerate(fields("Api"))}
    return places | {"MINOR": minor}
