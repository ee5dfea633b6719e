"""The page's predictions on the photos in ../shared, against those of `zoo run`. Arguments are build folders.

Without any, it makes a classifier, an SSD and a PoseNet from the trained files there.
"""

import sys
import tempfile
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

import zoo
from tests.support import SHARED
from tests.web.pages import assert_same_prediction, differences, prediction_on, visit
from zoo._inference.browser.launching import OFF_THE_NETWORK, find_browser
from zoo._inference.browser.serving import FolderServer


def trained_builds(work):
    scaling = {"mean": 127.5, "std": 127.5, "labels": SHARED / "labels" / "imagenet_labels.txt"}
    source = SHARED / "mobilenet_v1_025_224_float.tflite"
    yield zoo.convert(source, "onnx,tflite", out=work / "classifier", **scaling).folder
    for model, file in (("ssd_mobilenet_v1", "ssd_mobilenet_v1_coco"), ("posenet", "posenet_mobilenet_v1_075")):
        yield zoo.build(model, "onnx,tflite", weights=SHARED / f"{file}_uint8.tflite", out=work / model).folder


def compare(page, site, path):
    page.select_option("#try-model", path.removeprefix("builds/"))
    model, largest, found = zoo.load(site / path), {}, 0
    page.wait_for_selector("#stop", state="hidden")
    for photo in (photos := sorted((SHARED / "photos").iterdir())):
        ours, (theirs,) = prediction_on(page, photo), model.predict(photo)
        assert_same_prediction(ours, theirs)
        differences(ours, theirs, largest)
        found += sum(len(value) for value in theirs.values() if isinstance(value, list))
    pixels = max((value for key, value in largest.items() if key not in ("score", "share")), default=0)
    print(f"{path}: the same {found} predictions on {len(photos)} photos; scores within {largest['score']:.0e}", end="")
    print(f", positions within {pixels:.3f} pixels" if pixels else "", flush=True)


def main(work, builds):
    site = work / "site"
    artifacts = zoo.web(*builds, out=site)["artifacts"]
    with FolderServer(site, "127.0.0.1", 0) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        chromium = playwright.chromium.launch(executable_path=find_browser(), args=OFF_THE_NETWORK)
        with visit(chromium, server.url) as page:
            for artifact in artifacts:
                compare(page, site, artifact["path"])
        server.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1:] or trained_builds(Path(folder)))
