"""Files of torch.save in c/, each named after the verdict that it must get against g/."""

import io
import os
import pickle
from pathlib import Path

import numpy as np
import torch

x = np.arange(24, dtype="f4").reshape(2, 3, 4) / 7
t = torch.from_numpy(x)
z = torch.complex(t, -2 * t)
kinds = {
    "plain": t,
    "permuted": t.permute(2, 0, 1),
    "sliced": t[1:, ::2, 1:3],
    "expanded": t[0, 1].expand(3, 4),
    "scalar": t[1, 1, 1],
    "empty": t[:, :0],
    "parameter": torch.nn.Parameter(t),
    "attributes": t.clone(),
    "conjugate": z.conj(),
    "negative": z.clone().conj().imag,
    **{
        name: (t * 9).to(getattr(torch, name))
        for name in ["half", "double", "int8", "uint8", "short", "int", "long", "bool", "uint16"]
    },
}
kinds["attributes"].note = "any"
plain = {name: one.detach().resolve_conj().resolve_neg().numpy() for name, one in kinds.items()}
net = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
nested = {
    "layers": [t, (t[0], {7: t[1]})],
    "step": 3,
    "losses": [0.5, 0.25],
    "np": np.asfortranarray(x),
    "mean": x.mean(),
}
flat = {
    "layers.0": x,
    "layers.1.0": x[0],
    "layers.1.1.7": x[1],
    "step": 3,
    "losses": np.float32([0.5, 0.25]),
    "np": x,
    "mean": x.mean(),
}
wrong = t.clone()
wrong[1, 2, 3] += 1e-3

for form, options in {
    "zip": {},
    "legacy": {"_use_new_zipfile_serialization": False},
    "zip5": {"pickle_protocol": 5},
    "legacy4": {"_use_new_zipfile_serialization": False, "pickle_protocol": 4},
}.items():
    np.savez(f"g/exact_kinds_{form}", **plain)
    torch.save(kinds, f"c/exact_kinds_{form}.bin", **options)
    np.savez(f"g/exact_nested_{form}", **flat)
    torch.save(nested, f"c/exact_nested_{form}", **options)
    np.savez(f"g/exact_state_{form}", **net.state_dict())
    torch.save(net.state_dict(), f"c/exact_state_{form}.txt", **options)
    np.save(f"g/different_{form}", x)
    torch.save(wrong, f"c/different_{form}.pt", **options)
    for name in "bfloat16", "float8_e4m3fn":
        np.save(f"g/close_{name}_{form}", x)
        torch.save(t.to(getattr(torch, name)), f"c/close_{name}_{form}.pth", **options)

for name in "exact.attn", "exact.mlp":
    np.save(f"g/{name}.npy", x)
    torch.save(t, f"c/{name}")
np.save("g/exact.npy", x)
torch.save(t, "c/exact.tensor")

for side in "gc":
    torch.save({"x": t, "act": "gelu" if side == "g" else "relu"}, f"{side}/different_text.pt")
    torch.save(t[int(side == "g")], f"{side}/different_offset.pt")


class Command:
    def __reduce__(self):
        return os.system, ("touch ran",)


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


loop, laughs = [t], [t]
loop.append(loop)
for _ in range(40):
    laughs = [laughs, laughs]
legacy = saved(t, _use_new_zipfile_serialization=False)
errors = {
    "code.pt": saved({"x": t, "y": Command()}),
    "module.pt": saved(net),
    "sparse.pt": saved(t.to_sparse()),
    "loop.pt": saved(loop),
    "laughs.pt": saved(laughs),
    "expanded.pt": saved(t[0, 0, :1].expand(1 << 40)),
    "cut.bin": saved(t)[:-40],
    "cut_legacy.bin": legacy[:-4],
    "past.pt": legacy.replace(b"K\x02K\x03K\x04", b"K\x03K\x03K\x04"),
    "flipped.pt": saved(t).replace(x.tobytes()[8:16], x.tobytes()[8:15] + b"\0"),
    "pickle.pt": pickle.dumps(x),
}
for name, data in errors.items():
    for side in "gc":
        Path(f"{side}/error_{name}").write_bytes(data)
