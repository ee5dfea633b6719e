"""How many architectures of timm and torchvision reach ONNX, TFLite and .mlpackage with parity.

python -m tests.counts.torch_models [NAME...]
"""

import collections
import sys
import tempfile
import time

import timm
import torch
import torchvision

import zoo

TARGETS = ("onnx", "tflite", "mlpackage")
# One of each family, mostly its smallest.
TIMM = """
    convnext_atto convnextv2_atto regnety_002 densenet121 mobilevit_xxs mobilevitv2_050 swin_tiny_patch4_window7_224
    deit_tiny_distilled_patch16_224 tf_efficientnetv2_b0 ghostnet_050 hrnet_w18_small res2net50_48w_2s resnest14d
    skresnet18 dla34 dpn68 repvgg_a0 rexnet_100 mixnet_s xception41 nf_resnet26 cspresnet50 ese_vovnet19b_dw
    mixer_s32_224 poolformer_s12 pit_ti_224 levit_128s efficientformer_l1 edgenext_xx_small coatnet_nano_rw_224
    pvt_v2_b0 xcit_nano_12_p16_224 fastvit_t8 mobilenetv4_conv_small efficientvit_b0 ecaresnet26t
""".split()  # noqa: SIM905
TORCHVISION = """
    alexnet squeezenet1_1 shufflenet_v2_x0_5 mnasnet0_5 googlenet inception_v3 resnext50_32x4d maxvit_t swin_v2_t
    deeplabv3_mobilenet_v3_large lraspp_mobilenet_v3_large fcn_resnet50
""".split()  # noqa: SIM905


def seeded(name):
    """Return the module and an input's shape.

    As made, many have a zero scale at the end of each block, and batch norms that let the signal die. A fault could
    hide behind either, so the scales are drawn at random and the statistics measured.
    """
    torch.manual_seed(0)
    if timm.is_model(name) and name not in TORCHVISION:
        module = timm.create_model(name)
        shape = module.pretrained_cfg["input_size"]
    else:
        is_segmenter = name in torchvision.models.list_models(torchvision.models.segmentation)
        module = torchvision.models.get_model(name, **({"weights_backbone": None} if is_segmenter else {}))
        shape = (3, 299, 299) if name == "inception_v3" else (3, 224, 224)
    with torch.no_grad():
        for path, weights in module.named_parameters():
            if weights.abs().max() < 1e-4:
                is_scale = weights.squeeze().ndim == 1 and not path.endswith(("bias", "beta"))
                weights.uniform_(0.1, 0.5) if is_scale else weights.normal_(0, 0.02)
        for layer in module.modules():
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
                layer.momentum = 1.0
        module.train()(torch.randn(4, *shape) * torch.tensor([0.5, 1, 1, 2]).view(4, 1, 1, 1))
    return module.eval(), (1, *shape)


def outcomes(name):
    module, shape = seeded(name)
    with tempfile.TemporaryDirectory() as folder:
        try:
            build, said = zoo.convert(module, TARGETS, example=shape, out=folder, jobs=0), ""
        except zoo.ZooError as error:
            build, said = error.result, str(error)
    statuses = {result["target"]: result["status"] for result in build.parity["results"]} if build else {}
    if build and build.manifest["signature"]["inputs"][0]["shape"][0] is not None:
        said += " The batch is fixed."
    return [statuses.get(target, "refused") for target in TARGETS], said


def main(names):
    total, everywhere = collections.Counter(), 0
    for name in names:
        start = time.monotonic()
        found, said = outcomes(name)
        total.update(found)
        everywhere += set(found) == {"pass"}
        print(f"{name:36}{' '.join(found):32}{time.monotonic() - start:4.0f} s {said}", flush=True)
    print(f"{everywhere} of {len(names)} reach all of {', '.join(TARGETS)}. Conversions: {dict(total)}")


if __name__ == "__main__":
    main(sys.argv[1:] or [*TIMM, *TORCHVISION])
