"""Stands in for a user: saves archives, and dumps what hooks see in the module itself."""

import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from tiny import tiny


def dump(folder, model, tokens):
    """As a port would: with its own names, shapes and dtypes."""
    Path(folder).mkdir()
    shapes = {
        "embed": lambda x: x.double(),
        "blocks.0": lambda x: x.flatten(),
        "blocks.1.qkv": lambda x: x.permute(2, 0, 1),
        "blocks.1": lambda x: x.view(2, 5, 2, 4).transpose(1, 2),
        "blocks.2.norm": lambda x: x,
        "": lambda x: x,
    }
    hooks = [
        model.get_submodule(path).register_forward_hook(
            lambda _, __, y, at=at, shape=shape: np.save(f"{folder}/t{at}.npy", shape(y).numpy())
        )
        for at, (path, shape) in enumerate(shapes.items())
    ]
    with torch.no_grad():
        model(tokens)
    for hook in hooks:
        hook.remove()


class Pair:
    """A class of results that the importer's Python does not know."""

    def __init__(self, items):
        self.items = items


class Awkward(torch.nn.Module):
    """Writes through a view and to a buffer, uses part of a result, and has a dynamic size."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(4))

    def forward(self, x, *, scale):
        y = x * scale
        y[:, 0] = 7
        self.total += y.sum(0)
        return Pair([(y + self.total).max(1).values.view(x.shape[0], 1)])


torch.manual_seed(0)
model, tokens = tiny()
dump("right", model.eval(), tokens)
x, parts = model.embed(tokens), {}
attention = torch.nn.functional.scaled_dot_product_attention
for at, block in enumerate(model.blocks):
    heads = (
        part.view(2, 5, 2, 4).transpose(1, 2) for part in block.qkv(block.norm(x)).chunk(3, -1)
    )
    parts[f"mixed-{at}"] = attention(*heads, is_causal=True)
    x = block(x)
    parts[f"last-{at}"] = x[:, -1]
np.savez("parts.npz", **{name: x.detach().numpy() for name, x in parts.items()})
model.blocks[1].norm.eps = 1e-3
dump("wrong", model, tokens)

torch.utils._pytree.register_pytree_node(
    Pair,
    lambda pair: (pair.items, None),
    lambda items, _: Pair(items),
    serialized_type_name="mine.Pair",
)
x, scale = torch.randn(3, 4), torch.randn(4)
sizes = {"x": {0: torch.export.Dim("n")}, "scale": None}
program = torch.export.export(Awkward(), (x,), {"scale": scale}, dynamic_shapes=sizes)
torch.export.save(program, "awkward.pt2")


# The same, as a machine with a card saves it.
with mock.patch("torch.serialization.location_tag", return_value="cuda:0"):
    torch.export.save(program, "tagged.pt2")
with zipfile.ZipFile("tagged.pt2") as tagged, zipfile.ZipFile("on_a_card.pt2", "w") as archive:
    for name in tagged.namelist():
        archive.writestr(
            name, tagged.read(name).replace(b'"cpu", "index": null', b'"cuda", "index": 0')
        )
    assert any(b'"cuda"' in archive.read(name) for name in archive.namelist())

np.save("awkward.npy", Awkward()(x, scale=scale).items[0].numpy())
torch.export.save(torch.export.export(torch.nn.Dropout(), (x,)), "training.pt2")
