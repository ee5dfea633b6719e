"""For each command: its line in `zoo --help`, which must fit 80 columns, and the examples of its own help."""

HELP: dict[str, tuple[str, tuple[str, ...]]] = {
    "list": ("List the models, with their size and cost.", ("",)),
    "info": ("Show a model's options, licence and published weights.", ("hourglass",)),
    "build": (
        "Build a model of the zoo in each format, and check it.",
        (
            "hourglass --stacks 4 --targets mlmodel,onnx",
            "multibox --weights train/ --priors priors.pkl --targets onnx --out black",
            "resnet_v1_50 --weights imagenet --targets onnx --precision int8 --calibration photos/",
        ),
    ),
    "convert": (
        "Convert your own model, and check each result against it.",
        (
            "model.pb --targets onnx,mlpackage --mean 127.5 --std 127.5",
            "timm:resnet18.a1_in1k --targets mlpackage,tflite --image-input --nhwc",
        ),
    ),
    "inspect": ("Show what in a model file will be slow or wrong.", ("converted.mlmodel", "artifacts/hourglass")),
    "verify": (
        "Compare two model files, and find the layer that differs.",
        ("model.pb converted.onnx", "artifacts/hourglass --device gpu --require-gpu"),
    ),
    "report": ("Merge results into HTML, Markdown, JUnit and JSON.", ("artifacts/ --out report",)),
    "run": (
        "Run a model on images.",
        ("resnet_v1_50 cat.png", "artifacts/ssd_mobilenet_v1 photos/ --draw annotated"),
    ),
    "train": (
        "Train a small, fast pose pipeline.",
        ("my-deeplabcut-project --out mouse", "videos/ --teacher mars.toml --out mouse --minutes 20"),
    ),
    "track": (
        "Find animals and their poses in videos.",
        (
            "night/ --pipeline mouse --out poses --workers 8",
            "Mouse7_Top.seq --detector black --detector white --pose pose --layout mars",
        ),
    ),
    "evaluate": (
        "Measure accuracy against labels, beside speed.",
        ("resnet resnet-int8 --data imagenet/val", "quick_pose.json --against exact_pose.json"),
    ),
    "bench": ("Time models on this machine.", ("pose --batch 1,4 --profile", "new.onnx --against old.onnx")),
    "web": ("Make a web page that checks and times builds in a browser.", ("artifacts/ --out site --serve",)),
    "tune": ("Find the fastest way to run a build on this machine.", ("pose", "pose --calibration crops/")),
    "doctor": ("Show which libraries and devices work here.", ("", "--gpu-report gpu")),
    "release": ("Pack builds for publishing, with checksums.", ("pose --out release --licence CC-BY-4.0",)),
    "pull": (
        "Download released builds.",
        ("--list --from github:OWNER/REPO", "hourglass --from github:OWNER/REPO --targets best"),
    ),
    "cache": ("List or clear what zoo keeps between runs.", ("", "clear builds")),
}


def epilog(command: str) -> str:
    """Click does not wrap a paragraph that starts with a backspace."""
    return "\n".join(["\b", "Examples:", *(f"  zoo {command} {example}".rstrip() for example in HELP[command][1])])
