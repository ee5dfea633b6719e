"""Trained models by name: parity in every format, and the top-1 of `zoo run` beside the source library's own.

python -m tests.counts.hub_models [NAME...]      It downloads from Hugging Face.
"""

import sys
import tempfile

import timm
import torch
import transformers
from PIL import Image

import zoo
from tests import support

MODELS = [
    "timm:resnet18.a1_in1k",
    "timm:efficientnet_b0.ra_in1k",
    "timm:mobilenetv3_small_100.lamb_in1k",
    "hf:microsoft/resnet-50",
    "hf:google/vit-base-patch16-224",
]
IMAGES = support.SHARED.parent / "data" / "imagenet"


def their_pipeline(name):
    hub, _, model = name.partition(":")
    if hub == "hf":
        classify = transformers.pipeline("image-classification", model=model)
        return lambda path: classify(path, top_k=1)[0]["label"]
    module, names = timm.create_model(model, pretrained=True).eval(), timm.data.ImageNetInfo()
    steps = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return lambda path: names.index_to_description(int(module(steps(Image.open(path).convert("RGB"))[None]).argmax()))


def main(names, images):
    for name in names:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            try:
                build = support.convert(name, "all", folder)
            except zoo.ZooError as error:
                print(name, error)
                continue
            verdicts = [f"{result['target']} {result['status']}" for result in build.parity["results"]]
            print(name, ", ".join(verdicts), build.manifest["weights"]["licence"], *build.manifest["notes"])
            results, theirs = support.cli("run", folder, images, "--top", 1, "--json").json, their_pipeline(name)
            same = sum(result["labels"][0]["label"] == theirs(result["input"]) for result in results)
            print(f"  the same top-1 on {same} of {len(results)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS, IMAGES)
