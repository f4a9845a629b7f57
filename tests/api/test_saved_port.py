"""A port in the first format that was saved, with what its source gave. Never write these anew."""

import json
import runpy
from pathlib import Path

import torch

FOLDER = Path(__file__).with_name("saved_port")


def test_it_loads_and_gives_tensorflows_results():
    port = runpy.run_path(str(FOLDER / "model.py.txt"))["load"]()
    recorded = json.loads((FOLDER / "tensorflow.json").read_text())
    for mode in ("training", "inference"):
        result = port.train(mode == "training")(torch.tensor(recorded["input"]))
        expected = torch.tensor(recorded[mode], dtype=torch.float64)
        torch.testing.assert_close(result, expected, rtol=1e-12, atol=1e-12)
