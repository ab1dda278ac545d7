"""The peer for masks: transformers' SAM 2.1 tiny in fp32 at 1,024 pixels, with all of a photo's boxes in one call."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional
from transformers import Sam2Model

from phrasebox.encoders.sam import SAM

SIDE = 1024


class MaskPeer:
    """Sam2Processor needs torchvision, so its few steps are written out here."""

    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        self.network = Sam2Model.from_pretrained(SAM.name, revision=SAM.revision).eval()

    @torch.inference_mode()
    def segment(self, photo: Path, boxes_xyxy: np.ndarray) -> np.ndarray:
        image = Image.open(photo).convert("RGB")
        pixels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)) / np.float32(255)
        pixels = (torch.tensor(pixels) - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
        boxes = torch.tensor(boxes_xyxy * SIDE / (image.size * 2), dtype=torch.float32)
        output = self.network(pixels.permute(2, 0, 1)[None], input_boxes=boxes[None], multimask_output=False)
        return (functional.interpolate(output.pred_masks[0], image.size[::-1], mode="bilinear")[:, 0] > 0).numpy()
