"""Small PyTorch models."""

import numpy as np
import onnxruntime
import torch
from torch import nn

EXAMPLE = (1, 3, 16, 16)


class Small(nn.Module):
    """Its class token and its views hold the batch's size, as a transformer's do."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Dropout(0.5))
        self.body = nn.Sequential(nn.Conv2d(8, 8, 3, 2, 1), nn.SiLU())
        self.token, self.head = nn.Parameter(torch.randn(1, 1, 8)), nn.Linear(17 * 8, 5)
        self.stem[1].running_mean.normal_(0, 0.1)

    def forward(self, image):
        maps, count = self.body(self.stem(image)), image.shape[0]
        tokens = torch.cat([self.token.expand(count, -1, -1), maps.view(count, 8, 16).transpose(1, 2)], 1)
        return {"scores": self.head(tokens.reshape(count, -1)), "maps": maps}


def save_program(path, module, shape=EXAMPLE, **options):
    torch.export.save(torch.export.export(module, (torch.rand(shape),), **options), path)
    return path


def run_onnx(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {spec.name: np.asarray(x) for spec, x in zip(session.get_inputs(), inputs, strict=True)})
