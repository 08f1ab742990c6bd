"""From a stream of images to the cues that the caller did not give: a warp, and embeddings."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.tracking.associator import ANY_EMBEDDINGS, OwnEmbeddings
from rat_core.tracking.clock import Clock
from rat_core.tracking.image.inputs import NO_WARP, Cues, checked_warp
from rat_core.tracking.settings import Settings
from rat_core.vision.appearance.embedder import Appearance, open_appearance, unit_rows

if TYPE_CHECKING:
    from rat_core.vision.motion import Thumbnail

CAMERA = "camera"  # the name of the `CameraMemory` in a track table's memory
MAX_IMAGE_GAP = 1.0  # s between two images that are still compared
MAX_SKIPPED = 0.27  # s: the same, when frames without an image lie between them
EMBEDDINGS_PATIENCE = 5.0  # s after the caller's last embeddings before images stand in for them
LARGEST_FRACTION = 2.0  # boxes that stay below this are in fractions of the image, not pixels
# A generic descriptor is set against the stream's mean, which leaves what tells objects apart.
MEAN_MEMORY, MEAN_PRIOR = 2000, 30  # embeddings
MEAN_SHARE = 0.8  # not all of it, or a lone object would be left with nothing but noise

_STILL = np.eye(2, 3)


class _Drift(NamedTuple):
    stamp: float
    rate: np.ndarray  # the warp's departure from standing still, per second


class _PreviousImage(NamedTuple):
    stamp: float
    size: tuple[float, float]  # of the image, in the boxes' units
    thumbnail: "Thumbnail"


@dataclass
class CameraMemory:
    """What is kept of a stream's images from frame to frame."""

    previous: _PreviousImage | None = None
    drift: _Drift | None = None
    embeddings_given_at: float = -np.inf  # s
    in_fractions: bool = False
    mean_embedding: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))
    embeddings_seen: int = 0


class CameraCues:
    """Estimates camera motion and makes embeddings, as the settings ask."""

    def __init__(self, backend: str, embeddings: OwnEmbeddings = ANY_EMBEDDINGS) -> None:
        self._backend, (self._built_in, self._embedding_size) = backend, embeddings
        self._source = ("none", "")
        self._appearance: Appearance | None = None
        self._wants_warp = False

    @property
    def fallback(self) -> str | None:
        """What went wrong with the GPU under the appearance network, if there is one."""
        return getattr(self._appearance.embed, "fallback", None) if self._appearance else None

    def configure(self, settings: Settings) -> bool:
        """Adopt the settings, or raise and keep the old ones. True if embeddings change meaning."""
        source = name, scaling = settings.appearance, settings.appearance_scaling
        is_new = source != self._source
        if is_new:
            name = self._built_in if name == "colour" else name
            appearance = None if name == "none" else open_appearance(name, self._backend, scaling)
            self.check_size(appearance.size if appearance else 0)
            self._appearance, self._source = appearance, source
        self._wants_warp = settings.camera_motion
        return is_new

    def check_size(self, size: int) -> None:
        """Refuse embeddings that the associator cannot read. A size of 0 means none."""
        if self._embedding_size and size not in (0, self._embedding_size):
            raise InputError(
                f"this model takes its own embeddings, of size {self._embedding_size}, not "
                f"of size {size}; without a model, the preset takes any"
            )

    def complete(
        self,
        memories: dict[str, Any],
        cues: Cues,
        boxes: np.ndarray,
        clock: Clock,
        wants_embeddings: bool,
    ) -> Cues:
        """Fill in what an accepted frame's image can supply. State is kept in `memories`."""
        memory = memories.get(CAMERA) or memories.setdefault(CAMERA, CameraMemory())
        now, pixels = clock.now, cues.image
        assert now is not None
        if len(cues.embeddings):
            memory.embeddings_given_at = now
        if pixels is not None or len(cues.warp) or not self._wants_warp:
            memory.drift = None
        if memory.drift and 0 < now - memory.drift.stamp < MAX_SKIPPED:
            # A steady pan must not reach the tracks as a warp on some frames and not on others.
            return cues._replace(warp=checked_warp(_STILL + clock.elapsed * memory.drift.rate))
        if pixels is None:
            return cues
        height, width = pixels.shape[:2]
        size = (1.0, 1.0) if _are_fractions(memory, boxes) else cues.image_size
        if size != (width, height):
            with np.errstate(over="ignore"):
                boxes = boxes * np.tile((width / size[0], height / size[1]), 2)
        warp, embeddings = cues.warp, cues.embeddings
        if self._wants_warp and not len(warp):
            warp = _estimate_warp(memory, pixels, boxes, size, now, clock.elapsed)
        # Two kinds of embeddings cannot be compared, so a gap in the caller's is left a gap.
        is_supplied = abs(now - memory.embeddings_given_at) < EMBEDDINGS_PATIENCE
        if self._appearance and wants_embeddings and len(boxes) and not is_supplied:
            embeddings = self._appearance(pixels, boxes)
            if self._appearance.is_generic:
                _subtract_mean(memory, embeddings)
        return cues._replace(warp=warp, embeddings=embeddings, image_size=size)


def _are_fractions(memory: CameraMemory, boxes: np.ndarray) -> bool:
    corners = boxes[:, 2:]
    corners = corners[((corners > boxes[:, :2]) & (corners < np.inf)).all(axis=1)]
    if len(corners):
        memory.in_fractions = bool(corners.max() < LARGEST_FRACTION)
    return memory.in_fractions


def _estimate_warp(
    memory: CameraMemory,
    pixels: np.ndarray,
    boxes: np.ndarray,
    size: tuple[float, float],
    now: float,
    elapsed: float,
) -> np.ndarray:
    from rat_core.vision import motion  # loads OpenCV, which is slow and may be absent

    thumbnail = motion.make_thumbnail(pixels, boxes)
    before, memory.previous = memory.previous, thumbnail and _PreviousImage(now, size, thumbnail)
    if before is None or thumbnail is None:
        return NO_WARP
    gap = now - before.stamp
    if not 0 < elapsed <= gap <= (MAX_IMAGE_GAP if gap == elapsed else MAX_SKIPPED):
        return NO_WARP
    warp = motion.estimate_warp(before.thumbnail, thumbnail)
    if warp is None:
        return NO_WARP
    rate = (warp - _STILL) / gap
    memory.drift = _Drift(now, motion.rescaled(rate, size, size))
    return checked_warp(motion.rescaled(_STILL + elapsed * rate, before.size, size))


def _subtract_mean(memory: CameraMemory, embeddings: np.ndarray) -> None:
    in_view = embeddings.any(axis=1)
    if len(rows := embeddings[in_view]):
        memory.embeddings_seen = seen = min(memory.embeddings_seen, MEAN_MEMORY) + len(rows)
        mean = memory.mean_embedding
        memory.mean_embedding = mean = mean + len(rows) / seen * (rows.mean(axis=0) - mean)
        embeddings[in_view] = unit_rows(rows - MEAN_SHARE * seen / (seen + MEAN_PRIOR) * mean)
