"""The peers: transformers' OWL-ViT in fp32, in torch and exported plainly to ONNX Runtime.

Each takes all phrases in one call, and encodes the photo again for every caption. Each imports only what it needs.
As a script it is a peer's whole command: python benchmarks/peer.py transformers|onnx THREADS PHOTO PHRASE...
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

NAME = "google/owlvit-base-patch32"
EXPORTED = Path.home() / ".cache" / "phrasebox-benchmarks" / "owlvit-base-patch32"
SIDE, TOKENS = 768, 16
MEAN, STD = np.float32([0.48145466, 0.4578275, 0.40821073]), np.float32([0.26862954, 0.26130258, 0.27577711])


class Peer:
    def __init__(self, threads: int) -> None:
        import torch
        from transformers import OwlViTForObjectDetection, OwlViTProcessor

        torch.set_num_threads(threads)
        self.processor = OwlViTProcessor.from_pretrained(NAME)
        self.network = OwlViTForObjectDetection.from_pretrained(NAME).eval()

    def inputs(self, photo: str, phrases: list[str]) -> Any:
        image = Image.open(photo).convert("RGB")
        return self.processor(text=[phrases], images=image, return_tensors="pt", truncation=True)

    def run(self, photo: str, phrases: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """(576, len(phrases)) logits, and (576, 4) boxes as fractions (centre x, centre y, width, height)."""
        import torch

        with torch.inference_mode():
            output = self.network(**self.inputs(photo, phrases))
        return output.logits[0].numpy(), output.pred_boxes[0].numpy()


class OnnxPeer:
    """It runs without torch and transformers, and with ONNX Runtime's default options but for the threads."""

    def __init__(self, threads: int, folder: Path = EXPORTED) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        if not folder.exists():
            export(folder, threads)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(TOKENS)
        self.tokenizer.enable_padding(length=TOKENS)

    def run(self, photo: str, phrases: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """As `Peer.run`."""
        image = Image.open(photo).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        channels = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")
        texts = self.tokenizer.encode_batch(phrases)
        inputs = {
            "input_ids": np.array([text.ids for text in texts], np.int64),
            "pixel_values": ((channels / 255 - MEAN[:, None, None]) / STD[:, None, None])[None],
            "attention_mask": np.array([text.attention_mask for text in texts], np.int64),
        }
        logits, boxes_cxcywh = self.session.run(None, inputs)
        return logits[0], boxes_cxcywh[0]


PEERS = {"transformers": Peer, "onnx": OnnxPeer}


def ground(peer: Peer | OnnxPeer, photo: str, phrases: list[str]) -> list[list[float]]:
    """The best box of each phrase."""
    logits, boxes_cxcywh = peer.run(photo, phrases)
    return boxes_cxcywh[logits.argmax(axis=0)].tolist()


def export(folder: Path, threads: int) -> None:
    """The folder appears only if the export gives transformers' answer on another photo and other phrases."""
    import torch
    from speed import PHOTOS

    peer, partial = Peer(threads), folder.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    names, example = ["input_ids", "pixel_values", "attention_mask"], peer.inputs(PHOTOS[0], ["a helmet", "a flag"])

    class Detector(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = peer.network

        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            output = self.network(**dict(zip(names, inputs, strict=True)))
            return output.logits, output.pred_boxes

    torch.onnx.export(
        Detector().eval(),
        tuple(example[name] for name in names),
        partial / "model.onnx",
        input_names=names,
        output_names=["logits", "boxes"],
        dynamic_axes={"input_ids": {0: "phrases"}, "attention_mask": {0: "phrases"}, "logits": {2: "phrases"}},
        dynamo=False,
    )
    peer.processor.tokenizer.backend_tokenizer.save(str(partial / "tokenizer.json"))
    asked = PHOTOS[2], ["a cup", "a silver spoon on a saucer", "Coffee"]
    for exported, theirs in zip(OnnxPeer(threads, partial).run(*asked), peer.run(*asked), strict=True):
        np.testing.assert_allclose(exported, theirs, atol=2e-3)
    partial.rename(folder)


if __name__ == "__main__":
    print(ground(PEERS[sys.argv[1]](int(sys.argv[2])), sys.argv[3], sys.argv[4:]))
