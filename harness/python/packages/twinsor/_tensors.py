"""Exact copies of tensors, and the way from other libraries' arrays to tensors and back."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack
from twinsor_oracle.codec import bytes_of, encode_output, unwrapped
from twinsor_oracle.dtypes import DTYPE_NAMES, DTYPES
from twinsor_oracle.storage import address

HOST = torch.device("cpu")

Tensors = dict[str, Tensor]

# A name, a dtype, a shape and the bytes: a tensor as the judge takes it.
Encoded = tuple[str, str, list[int], bytes]

# Their tensors stand for values, and lie in no memory that could be copied.
SYMBOLIC = ("lazy", "xla")

INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

# By a tensor's type and dispatch keys. A check asks some fifty times.
HAS_MEMORY: dict[tuple[type, int], bool] = {}

MEMCMP = ctypes.CDLL(None).memcmp
MEMCMP.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


def is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def is_array(value: Any) -> bool:
    if is_numpy(value):
        return isinstance(getattr(torch, value.dtype.name, None), torch.dtype)
    return isinstance(value, Tensor) or hasattr(type(value), "__dlpack__")


def is_wrapper(tensor: Tensor) -> bool:
    """Whether it is of a subclass that works out its elements in its own way."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def has_memory(tensor: Tensor) -> bool:
    """Whether its elements lie in its storage, where its strides say."""
    key = type(tensor), torch._C._dispatch_keys(tensor).raw_repr()
    if key not in HAS_MEMORY:
        is_plain = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
        is_symbolic = tensor.device.type in SYMBOLIC or torch._is_functional_tensor(tensor)
        is_stored = torch._C._has_storage(tensor) and not tensor._is_zerotensor()
        HAS_MEMORY[key] = is_plain and is_stored and not is_symbolic and not is_wrapper(tensor)
    return HAS_MEMORY[key]


def is_row_major(tensor: Tensor) -> bool:
    """Whether its bytes can be read as they are."""
    is_lazy = tensor.is_conj() or tensor.is_neg()
    return has_memory(tensor) and tensor.is_cpu and tensor.is_contiguous() and not is_lazy


def as_tensor(array: Any, roots: dict[int, Tensor] | None = None) -> Tensor:
    """NumPy's arrays are copied. Those that share memory still do, if they share `roots`."""
    if isinstance(array, Tensor):
        return array
    if not is_numpy(array):
        return from_dlpack(array)
    numpy = sys.modules["numpy"]
    root = array = numpy.asarray(array)
    while roots is not None and isinstance(root.base, numpy.ndarray):
        root = root.base
    start, size = array.ctypes.data - root.ctypes.data, array.itemsize
    fits = all(step >= 0 and step % size == 0 for step in (start, *array.strides))
    if not (fits and root.flags.forc and array.dtype.isnative):
        root = array = array.astype(array.dtype.newbyteorder("="), order="C")
        start, roots = 0, None
    roots = {} if roots is None else roots
    if id(root) not in roots:
        roots[id(root)] = from_bytes(root.tobytes("A"))
    strides = [stride // size for stride in array.strides]
    own = torch.empty(0, dtype=getattr(torch, array.dtype.name), device=HOST)
    return own.set_(roots[id(root)].untyped_storage(), start // size, array.shape, strides)


def as_numpy(tensor: Tensor, dtype: Any) -> Any:
    """A view. `dtype` may be one that PyTorch cannot hand to NumPy, such as bfloat16."""
    bits = INTEGERS.get(tensor.element_size(), tensor.dtype)
    return tensor.detach().view(bits).numpy().view(dtype.newbyteorder("="))


def importer(array: Any) -> Callable[[Any], Any] | None:
    """The `from_dlpack` of the library that `array` is from."""
    if hasattr(array, "__array_namespace__"):
        library = array.__array_namespace__()
    else:
        library = sys.modules.get(type(array).__module__.partition(".")[0])
    found = getattr(library, "from_dlpack", None)
    return None if found is from_dlpack else found


def as_result(leaf: Any) -> Tensor | None:
    """None for what is neither an array nor a number."""
    if is_array(leaf):
        tensor = as_tensor(leaf)
        return tensor if tensor.layout == torch.strided else tensor.to_dense()
    if isinstance(leaf, int) and not -(1 << 63) <= leaf < 1 << 63:
        return None
    kinds = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
    dtype = next((dtype for kind, dtype in kinds.items() if isinstance(leaf, kind)), None)
    return None if dtype is None else torch.tensor(leaf, dtype=dtype, device=HOST)


def from_bytes(data: bytes) -> Tensor:
    found = torch.empty(len(data), dtype=torch.uint8, device=HOST)
    bytes_of(found)[:] = data
    return found


def memory(tensor: Tensor) -> Tensor:
    """The bytes of its whole storage."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def view_of(block: Tensor, like: Tensor) -> Tensor:
    """What `like` is of its storage, in that of `block`. Autograd does not know it as a view."""
    own = torch.empty(0, dtype=like.dtype, device=block.device)
    return own.set_(block.untyped_storage(), like.storage_offset(), like.shape, like.stride())


def copies(
    tensors: Mapping[str, Tensor], device: Callable[[str], torch.device] = lambda _: HOST
) -> Tensors:
    """With the same strides, the same gaps, and the same storages in common."""
    blocks: dict[int | None, Tensor] = {}
    found = {}
    for name, tensor in tensors.items():
        if not has_memory(tensor) or device(name).type in SYMBOLIC:
            found[name] = tensor.detach().to(device(name), copy=True)
            continue
        if tensor.is_conj() or tensor.is_neg():
            found[name] = tensor.detach().resolve_conj().resolve_neg().to(device(name))
            continue
        key = address(tensor)
        if key not in blocks:
            blocks[key] = memory(tensor).to(device(name), copy=True)
        found[name] = view_of(blocks[key], tensor)
    return found


def write(target: Tensor, values: Tensor) -> None:
    """Also where `target` is broadcast."""
    if has_memory(target):
        first = tuple(slice(None if stride else 1) for stride in target.stride())
        target, values = target.detach()[first], values[first]
    target.detach().copy_(values)


def dense(tensor: Tensor) -> Tensor:
    """A row-major copy on its own device, made by none of a subclass's code but its kernels."""
    with torch._C.DisableTorchFunctionSubclass():
        own = tensor.detach() if tensor.layout == torch.strided else tensor.detach().to_dense()
        return torch.empty(own.shape, dtype=own.dtype, device=own.device).copy_(unwrapped(own))


def row_major(tensor: Tensor) -> Tensor:
    return tensor if is_row_major(tensor) else dense(tensor).to(HOST)


def bits(tensor: Tensor) -> Tensor:
    """With a last axis for the bytes of each element."""
    flat = row_major(tensor).detach().as_strided([tensor.numel()], [1])
    return flat.view(torch.uint8).view(*tensor.shape, tensor.element_size())


def is_same(a: Tensor, b: Tensor) -> bool:
    """Bit for bit."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    a, b = row_major(a), row_major(b)
    return not a.numel() or not MEMCMP(a.data_ptr(), b.data_ptr(), a.nbytes)


def encoded(name: str, tensor: Tensor) -> Encoded:
    header, data = encode_output(name, row_major(tensor))
    return name, header["dtype"], header["shape"], bytes(bytes_of(data))


def decoded(item: Encoded) -> Tensor:
    _, dtype, shape, data = item
    tensor = torch.empty(shape, dtype=DTYPES[dtype], device=HOST)
    bytes_of(tensor)[:] = data
    return tensor


def dtype_name(dtype: torch.dtype) -> str:
    return DTYPE_NAMES.get(dtype, str(dtype).removeprefix("torch."))


def described(tensor: Tensor) -> str:
    return f"{dtype_name(tensor.dtype)}{list(tensor.shape)}"
