"""The detectors of transformers, behind `Detector`. Their own processors prepare the photo and decode the boxes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.models.auto import modeling_auto

from phrasebox.detectors.checkpoint import CONFIG_FILE, Checkpoint
from phrasebox.detectors.interface import Detections, Detector
from phrasebox.detectors.timm_resnet import KEY_MAPPING, without_timm
from phrasebox.errors import PhraseboxError
from phrasebox.files import read_json
from phrasebox.runtime.session import Compute
from phrasebox.values.boxes import cxcywh_to_xyxy
from phrasebox.values.instances import Instances
from phrasebox.values.nms import NEAR_DUPLICATE, nms

_ZERO_SHOT = modeling_auto.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING_NAMES
_FIXED_CLASS = modeling_auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES
_SAFELY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
# COCO numbers 91 classes and labels 80. Checkpoints list the others too, such as "hat", and have never seen one.
_COCO_ENDS, _NOT_IN_COCO = {1: "person", 90: "toothbrush"}, {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83}


def open_pretrained(checkpoint: Checkpoint, compute: Compute) -> Detector:
    settings = read_json(checkpoint.folder / CONFIG_FILE)
    kind = str(settings.get("model_type") if isinstance(settings, dict) else None)
    if kind not in _ZERO_SHOT and kind not in _FIXED_CLASS:
        raise PhraseboxError(
            f"{checkpoint.name}: transformers has no detector of the type {kind!r}, and no code that comes with a "
            "checkpoint is run"
        )
    is_zero_shot = kind in _ZERO_SHOT
    auto = (
        transformers.AutoModelForZeroShotObjectDetection if is_zero_shot else transformers.AutoModelForObjectDetection
    )
    with _quietly(), _as_one_line(f"{checkpoint.name}: transformers cannot open it"):
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder, **_SAFELY)
        converted = without_timm(config)
        network, report = auto.from_pretrained(
            checkpoint.folder,
            config=converted or config,
            key_mapping=KEY_MAPPING if converted else None,
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
            **_SAFELY,
        )
        processor = transformers.AutoProcessor.from_pretrained(checkpoint.folder, **_SAFELY)
    if missing := sorted(report["missing_keys"]):  # transformers would fill them at random.
        raise PhraseboxError(f"{checkpoint.name}: its weights lack {len(missing)} tensors, such as {missing[0]}")
    if compute.threads:
        torch.set_num_threads(compute.threads)
    device = None if compute.only_cpu else torch.accelerator.current_accelerator(check_available=True)
    adapter = _ADAPTERS.get(kind, _ZeroShot) if is_zero_shot else _FixedClass
    return adapter(checkpoint.name, network.to(device or "cpu").eval(), processor)


@contextmanager
def _as_one_line(failure: str) -> Iterator[None]:
    """transformers checks few of a checkpoint's settings, so a bad one may raise any kind of error, at any step."""
    try:
        yield
    except (PhraseboxError, MemoryError):
        raise
    except Exception as error:
        raise PhraseboxError(f"{failure}: {' '.join(str(error).split())[:300]}") from None


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' progress bars and reports."""
    logging = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


@dataclass(frozen=True)
class _Pretrained(ABC):
    name: str
    network: Any
    processor: Any

    def detect(self, image: Image.Image, prompts: Sequence[str]) -> Detections:
        with _as_one_line(f"{self.name}: transformers cannot run it"):
            return self._detect(image, prompts)

    @abstractmethod
    def _detect(self, image: Image.Image, prompts: Sequence[str]) -> Detections: ...

    def _run(self, **given: Any) -> Any:
        with torch.inference_mode():
            return self.network(**self.processor(**given, return_tensors="pt").to(self.network.device))


def _arrays(decoded: Sequence[dict[str, torch.Tensor]]) -> tuple[np.ndarray, ...]:
    """The boxes, scores and labels that a processor has decoded for one photo."""
    return tuple(decoded[0][key].cpu().numpy() for key in ("boxes", "scores", "labels"))


class _FixedClass(_Pretrained):
    """DETR, RT-DETR, YOLOS and the like."""

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(self._labels().values()))

    def _labels(self) -> dict[int, str]:
        labels = self.network.config.id2label
        left_out = _NOT_IN_COCO if _COCO_ENDS.items() <= labels.items() else ()
        return {number: label for number, label in labels.items() if number not in left_out}

    def _detect(self, image: Image.Image, prompts: Sequence[str]) -> Detections:
        outputs, config, labels = self._run(images=image), self.network.config, self._labels()
        decoded = self.processor.post_process_object_detection(outputs, threshold=0, target_sizes=[image.size[::-1]])
        boxes_xyxy, scores, numbers = _arrays(decoded)
        if outputs.logits.shape[-1] > config.num_labels:
            # It has a softmax with a class for "no object", which its training weighed down, so that all other odds
            # are too high by that factor. DETR's 0.9 so becomes 0.47.
            weighted = scores * getattr(config, "eos_coefficient", 1)
            scores = weighted / (weighted + 1 - scores)
        places = {prompt: place for place, prompt in enumerate(prompts)}
        indices = np.array([places.get(labels.get(number, ""), -1) for number in numbers.tolist()], dtype=int)
        return boxes_xyxy[indices >= 0], scores[indices >= 0], indices[indices >= 0]


class _ZeroShot(_Pretrained):
    """One whose processor gives each box the index of its prompt, as OmDet-Turbo's does."""

    def _detect(self, image: Image.Image, prompts: Sequence[str]) -> Detections:
        boxes_xyxy, scores, indices = self._decoded(self._run(images=image, text=[list(prompts)]), image)
        return boxes_xyxy, scores, indices

    def _decoded(self, outputs: Any, image: Image.Image) -> tuple[np.ndarray, ...]:
        decode = self.processor.post_process_grounded_object_detection
        return _arrays(decode(outputs, threshold=0, target_sizes=[image.size[::-1]]))

    def _token_counts(self, prompts: Sequence[str], most: int) -> list[int]:
        counts = list(map(len, self.processor.tokenizer(list(prompts), add_special_tokens=False)["input_ids"]))
        if max(counts) > most:
            raise PhraseboxError(
                f"{self.name} reads {most} tokens, and {prompts[counts.index(max(counts))]!r} has more"
            )
        return counts


class _Owl(_ZeroShot):
    """Its processor gives a box to its best prompt alone. Here each prompt has every box, whatever is beside it.

    Unlike the DETRs, it boxes one thing several times, and so needs NMS.
    """

    def _detect(self, image: Image.Image, prompts: Sequence[str]) -> Detections:
        length = self.network.config.text_config.max_position_embeddings
        self._token_counts(prompts, length - 2)
        outputs = self._run(images=image, text=[list(prompts)], padding="max_length", max_length=length)
        each = [self._decoded(replace(outputs, logits=logits), image) for logits in outputs.logits.split(1, dim=-1)]
        kept = [nms(Instances(boxes_xyxy, scores), NEAR_DUPLICATE) for boxes_xyxy, scores, _ in each]
        return _joined([(found.boxes_xyxy, found.scores) for found in kept])


class _GroundingDino(_ZeroShot):
    """It reads prompts as one text, and scores each token. A prompt has the score of its best one."""

    def _detect(self, image: Image.Image, prompts: Sequence[str]) -> Detections:
        # Full stops and question marks part the prompts. Two tokens enclose the text.
        texts, room = [text.lower().replace(".", " ").replace("?", " ") for text in prompts], self._room()
        counts, each = self._token_counts(texts, room - 1), []
        while texts:
            ends = np.cumsum(np.add(counts, 1))
            ends = ends[ends <= room]
            outputs = self._run(images=image, text=". ".join(texts[: len(ends)]) + ".")
            boxes_xyxy = cxcywh_to_xyxy(outputs.pred_boxes[0].cpu().numpy()) * (image.size * 2)
            scores = outputs.logits[0].sigmoid().cpu().numpy()
            each += [
                (boxes_xyxy, scores[:, end - count : end].max(axis=1)) for end, count in zip(ends, counts, strict=False)
            ]
            texts, counts = texts[len(ends) :], counts[len(ends) :]
        return _joined(each)

    def _room(self) -> int:
        return self.network.config.max_text_len - 2


def _joined(each: Sequence[tuple[np.ndarray, np.ndarray]]) -> Detections:
    """From the boxes and scores of each prompt."""
    boxes_xyxy, scores = zip(*each, strict=True)
    return np.vstack(boxes_xyxy), np.concatenate(scores), np.repeat(np.arange(len(each)), list(map(len, scores)))


_ADAPTERS = {"owlvit": _Owl, "owlv2": _Owl, "grounding-dino": _GroundingDino, "mm-grounding-dino": _GroundingDino}
