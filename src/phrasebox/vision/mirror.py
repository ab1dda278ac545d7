"""The layer of a photo's mirror image, which is one more photo to learn from."""

from typing import Generic

from PIL import ImageOps

from phrasebox.values.photo import Photo
from phrasebox.values.scene import AnyLayer, LayerEncoder


class Mirrored(Generic[AnyLayer]):
    def __init__(self, encoder: LayerEncoder[AnyLayer]) -> None:
        self.name, self.restore = f"{encoder.name}-mirrored", encoder.restore
        self._encoder = encoder

    def encode(self, photo: Photo) -> AnyLayer:
        image = ImageOps.mirror(photo.decode(min_size=(768, 768)))
        return self._encoder.encode(Photo(photo.name, image.width, image.height, image))
