"""A script that was not written for rlsweep. It reads params.json from --model_dir and prints its loss."""

import argparse
import json
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--model_dir", type=Path, required=True)
folder = parser.parse_args().model_dir
params = json.loads((folder / "params.json").read_text())

weight = 0.0
for epoch in range(params["epochs"]):
    weight -= params["optimizer"]["lr"] * 2 * (weight - params["target"])
    print(f"epoch {epoch} loss={(weight - params['target']) ** 2:.6g}")
(folder / "weight.txt").write_text(str(weight))
