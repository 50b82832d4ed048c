"""Real models' weights. `python -m suites.models FOLDER` downloads them, and OFFBAND_MODELS names that folder."""

import os
import shutil
import sys
from pathlib import Path

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k", "openai/whisper-tiny"]


def files() -> dict[str, Path]:
    folder = os.environ.get("OFFBAND_MODELS")
    if not folder:
        print("skipping real weights: set OFFBAND_MODELS to a folder of .safetensors files", file=sys.stderr)
    return {path.stem: path for path in sorted(Path(folder).glob("*.safetensors"))} if folder else {}


if __name__ == "__main__":
    from huggingface_hub import hf_hub_download

    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    for model in MODELS:
        path = target / f"{model.partition('/')[2]}.safetensors"
        try:
            if not path.exists():
                Path(shutil.copyfile(hf_hub_download(model, "model.safetensors"), target / "partial")).rename(path)
        except OSError as error:
            print(f"skipping {model}, which cannot be downloaded: {error}", file=sys.stderr)
