"""The peer: transformers' OWL-ViT in fp32, all phrases in one call, the photo encoded again for every caption.

As a script it is the peer's whole command: python benchmarks/peer.py THREADS PHOTO PHRASE...
"""

import sys
from typing import Any

import torch
from PIL import Image
from transformers import OwlViTForObjectDetection, OwlViTProcessor

NAME = "google/owlvit-base-patch32"


class Peer:
    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        self.processor = OwlViTProcessor.from_pretrained(NAME)
        self.network = OwlViTForObjectDetection.from_pretrained(NAME).eval()

    @torch.inference_mode()
    def run(self, photo: str, phrases: list[str]) -> Any:
        image = Image.open(photo).convert("RGB")
        return self.network(**self.processor(text=[phrases], images=image, return_tensors="pt", truncation=True))

    def ground(self, photo: str, phrases: list[str]) -> list[list[float]]:
        """The best box of each phrase, as fractions (centre x, centre y, width, height)."""
        output = self.run(photo, phrases)
        return output.pred_boxes[0, output.logits[0].argmax(0)].tolist()


if __name__ == "__main__":
    print(Peer(int(sys.argv[1])).ground(sys.argv[2], sys.argv[3:]))
