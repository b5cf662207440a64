"""Writes saved/ with the writers that the tests' Python lacks. Each file of saved/c holds the same
values as the one of its name in saved/g, which NumPy wrote.

Needs gguf 0.19.0, ml_dtypes 0.7.0, onnx 1.24.0, polygraphy 0.53.6 and safetensors 0.8.0.
"""

import json
import os
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import onnx
from polygraphy.comparator import IterationResult, RunResults
from polygraphy.json import save_json
from safetensors.numpy import save_file

os.chdir(Path(__file__).parent / "saved")
for side in "gc":
    Path(side).mkdir(exist_ok=True)
rng = np.random.default_rng(0)
x = rng.normal(size=(2, 3)).astype("f4")
ids = np.array([[3, -1, 2**40]])


def write_gguf(path, tensors, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_rope_freq_base(10000.0)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


# Random bytes reach every bit of a block, also of the types that gguf cannot quantise to.
blocks, values = {}, {}
for kind in gguf.quants._type_traits:
    length, size = gguf.GGML_QUANT_SIZES[kind]
    while kind.name not in values or not (np.abs(values[kind.name]) < 1e7).all():
        data = rng.integers(0, 256, (1 if length > 32 else 2, size), "u1")
        with np.errstate(all="ignore"):
            blocks[kind.name], values[kind.name] = (data, kind), gguf.dequantize(data, kind)
write_gguf("c/quantised.gguf", blocks)
np.savez_compressed("g/quantised.npz", **values)

# ggml itself leaves out the leading axes of size 1.
write_gguf("c/batch.gguf", {"x": (x, None)})
np.save("g/batch.npy", x[None])

named = {"x": x, "half": x.astype("f2"), "ids": ids}
write_gguf(
    "c/split.gguf", {name: (data, None) for name, data in named.items()}, split_max_tensors=2
)
np.savez("g/split.npz", **named)

for side, parts in {"g": [["x"], ["half", "ids"]], "c": [["ids", "x"], ["half"]]}.items():
    files = {}
    for at, names in enumerate(parts):
        file = f"model-{at + 1:05}-of-00002.safetensors"
        save_file({name: named[name] for name in names}, f"{side}/{file}")
        files |= dict.fromkeys(names, file)
    Path(f"{side}/model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))

for name in "bfloat16", "float8_e4m3fn", "float8_e5m2":
    np.save(f"c/{name}.npy", x.astype(getattr(ml_dtypes, name)))
    np.save(f"g/{name}.npy", x)

for name, data, golden in [
    ("f32", x, x),
    ("f16", x.astype("f2"), x.astype("f2")),
    ("bf16", x.astype(ml_dtypes.bfloat16), x),
    ("i64", ids, ids),
    ("u32", np.array([1, 2**32 - 1], "u4"), np.array([1, 2**32 - 1], "u4")),
    ("int4", np.array([-8, 7, -1], ml_dtypes.int4), np.array([-8, 7, -1], "i1")),
]:
    raw = onnx.numpy_helper.from_array(data, "y")
    typed = onnx.helper.make_tensor("y", raw.data_type, data.shape, data.ravel())
    for form, tensor in ("raw", raw), ("typed", typed):
        onnx.save_tensor(tensor, f"c/{form}_{name}.pb")
        np.save(f"g/{form}_{name}.npy", golden)

RunResults([("onnxrt-runner-N0", [IterationResult(named, 0.25, "onnxrt")])]).save("c/outputs.json")
save_json([named, {"x": -x}], "c/inputs.json")
np.savez("g/outputs.npz", **named)
np.savez("g/inputs.npz", **{f"0.{name}": data for name, data in named.items()}, **{"1.x": -x})
