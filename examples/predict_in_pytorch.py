"""A plant model's mean outcomes, in PyTorch.

python predict_in_pytorch.py MODEL SETPOINT... AMBIENT...
"""

import json
import sys

import torch
from safetensors import safe_open


def predict(path: str, inputs: list[float]) -> dict[str, float]:
    with safe_open(path, "pt") as file:
        card = json.loads(file.metadata()["vocfleet"])["model"]["card"]
        tensors = {name: file.get_tensor(name).double() for name in file.keys()}
    mean, deviation = (torch.tensor([s[key] for s in card["scales"]], dtype=float) for key in ("mean", "deviation"))
    count = len(inputs)
    standardised = (torch.tensor(inputs, dtype=float) - mean[:count]) / deviation[:count]

    seen = standardised.clone()
    for index, bend in enumerate(card["bends"]):
        if bend != "none":
            gain, offset, scale = (bend["logarithm"][key] for key in ("gain", "offset", "scale"))
            seen[index] = (torch.asinh(gain * standardised[index] + offset) - scale["mean"]) / scale["deviation"]

    sums = tensors["hidden.weight"] @ seen + tensors["hidden.bias"]
    units = sums.tanh() if card["shape"]["activation"] == "tanh" else sums + (sums**2 + 1).sqrt()
    members = torch.einsum("moh,mh->mo", tensors["output.weight"], units) + tensors["output.bias"]
    if "direct.weight" in tensors:
        members += tensors["direct.weight"] @ standardised
    outcomes = mean[count:] + deviation[count:] * members.mean(0)
    return dict(zip(card["names"][count:], outcomes.tolist(), strict=True))


if __name__ == "__main__":
    print(json.dumps(predict(sys.argv[1], [float(value) for value in sys.argv[2:]])))
