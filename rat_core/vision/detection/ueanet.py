"""Running a trained UEANet: an image in; boxes, scores, classes and embeddings out."""

from typing import NamedTuple

import numpy as np

from rat_core.models.kinds import UEANET_LAYOUT
from rat_core.runtime.backend import Backend
from rat_core.runtime.model_file import ModelFile
from rat_core.vision.crops import checked_image
from rat_core.vision.detection.decoding import MAX_LOG_SIZE, suppressed
from rat_core.vision.detection.detected import MIN_SCORE, Detected
from rat_core.vision.detection.fitting import Fitting

MAX_DETECTIONS = 500
DUPLICATE_IOU = 0.5  # a large object can have several peaks


class ImageMaps(NamedTuple):
    """The network's outputs for one image, each (channels, rows, columns)."""

    scores: np.ndarray
    shapes: np.ndarray
    embeddings: np.ndarray
    cell_size: float  # in the image's pixels
    image_size: tuple[int, ...]  # width, height

    def detections(self, min_score: float = MIN_SCORE) -> Detected:
        """The boxes at the score peaks above `min_score`, with classes as numbers."""
        import cv2

        # Outside the graph, where a rounding error on a GPU would make a peak of its neighbour.
        highest = np.stack([cv2.dilate(plane, np.ones((3, 3), np.uint8)) for plane in self.scores])
        peaks = np.flatnonzero((self.scores > min_score) & (self.scores == highest))
        peaks = peaks[np.argsort(-self.scores.flat[peaks], kind="stable")[:MAX_DETECTIONS]]
        classes, rows, columns = np.unravel_index(peaks, self.scores.shape)
        offsets, log_sizes = np.split(self.shapes[:, rows, columns].T.astype(float), 2, axis=1)
        sizes, scores = np.exp(np.minimum(log_sizes, MAX_LOG_SIZE)), self.scores.flat[peaks]
        corners = np.c_[columns, rows] + 0.5 + (offsets - 0.5) * sizes
        boxes = np.c_[corners, corners + sizes] * self.cell_size
        found = suppressed(Detected(boxes, scores, classes), DUPLICATE_IOU, across_classes=True)
        embeddings = self.embeddings_of(found.boxes)
        in_view = embeddings.any(axis=1)  # and not in the padding
        return found._replace(embeddings=embeddings).rows(in_view)

    def embeddings_of(self, boxes: np.ndarray) -> np.ndarray:
        """A unit embedding for each of (N, 4) boxes; zeros for one outside the image."""
        visible = np.clip(np.reshape(boxes, (-1, 4)), 0, self.image_size * 2)
        in_view = (visible[:, 2:] > visible[:, :2]).all(axis=1)
        rows, columns = centre_cells(visible[in_view] / self.cell_size, self.embeddings.shape[1:])
        vectors = np.zeros((len(visible), len(self.embeddings)), np.float32)
        vectors[in_view] = self.embeddings[:, rows, columns].T
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


class UeanetDetector:
    """A trained UEANet. Images are BGR or mono, of any size, and boxes are in their pixels."""

    def __init__(self, model: ModelFile, backend: Backend) -> None:
        model.check_layout(UEANET_LAYOUT)
        architecture = model.about["architecture"]
        self.backend = backend
        self._size, self._stride = architecture["size"], architecture["strides"][0]
        self.classes = [name for name in architecture["classes"] if name]
        self._classes = np.array([name or None for name in architecture["classes"]], object)

    def __str__(self) -> str:
        return "UEANet"

    def detect(self, image: np.ndarray, min_score: float | None = None) -> Detected:
        """The detections above `min_score`. Classes are the training data's names, or None."""
        found = self.maps(image).detections(MIN_SCORE if min_score is None else min_score)
        return found._replace(classes=self._classes[found.classes])

    def embed(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """The identity branch's embeddings for any detector's boxes."""
        return self.maps(image).embeddings_of(boxes)

    def maps(self, image: np.ndarray) -> ImageMaps:
        """The network's outputs for an image, which are valid until the next call."""
        image = checked_image(image)
        fitted, scale = fit_image(image, self._size)
        scores, shapes, embeddings = (maps[0] for maps in self.backend.run([as_input([fitted])]))
        return ImageMaps(scores, shapes, embeddings, self._stride / scale, image.shape[1::-1])


def fit_image(image: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, float]:
    """The image scaled to fit `size` and padded at the right and below, and that scale."""
    fitting, (height, width) = Fitting("corner", size), image.shape[:2]
    scale = min(size[0] / width, size[1] / height)
    return fitting.resized(image, fitting.place(width, height)), scale


def as_input(images: list[np.ndarray]) -> np.ndarray:
    """Fitted BGR images as one (N, 3, height, width) batch of RGB from 0 to 1."""
    import cv2

    return cv2.dnn.blobFromImages(images, 1 / 255, swapRB=True)


def centre_cells(boxes: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The row and column at the middle of each box's part on a map of (rows, columns)."""
    size = shape[1], shape[0]
    visible = np.clip(boxes, 0, size * 2)
    centres = ((visible[:, :2] + visible[:, 2:]) / 2).astype(np.int64)
    columns, rows = np.clip(centres, 0, np.subtract(size, 1)).T
    return rows, columns
