"""Each track's appearance, as a running mean of its detections' embeddings."""

import numpy as np

from rat_core.kernels import Table, borrowing_kernel
from rat_core.tracking.table import NONE, TrackTable

EMBEDDINGS = "embeddings"  # the aligned table of the means, once a frame has had embeddings
GALLERY = "gallery"  # the memory of expired tracks' means
NO_EMBEDDINGS = np.zeros((0, 0), np.float32)
EMBEDDING_RATE = 0.1  # per hit in full view


def embeddings_of(table: TrackTable) -> np.ndarray:
    """Each track's mean embedding, as (rows, size); (0, 0) if there have been none."""
    return table.aligned.get(EMBEDDINGS, NO_EMBEDDINGS)


@borrowing_kernel
def update_embeddings(
    track_embeddings: np.ndarray, detections: Table, embeddings: np.ndarray
) -> None:
    """Blend unit embeddings into their tracks'. An occluded or doubtful view counts for little."""
    for detection in detections:
        if detection.track != NONE:
            mean, seen = track_embeddings[detection.track], embeddings[detection.row]
            rate = EMBEDDING_RATE * (0.01 + detection.objectness * (1 - detection.occlusion) ** 2)
            for column in range(len(mean)):
                mean[column] += rate * (seen[column] - mean[column])


@borrowing_kernel
def cosine_similarity(a: np.ndarray, b: np.ndarray) -> float:
    """The cosine between two embeddings; NaN if either is zero."""
    product = a_square = b_square = 0.0
    for column in range(len(b)):
        product += a[column] * b[column]
        a_square += a[column] ** 2
        b_square += b[column] ** 2
    return product / np.sqrt(a_square * b_square)
