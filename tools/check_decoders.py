"""Compare the detectors' decoders with each framework's own pre- and post-processing.

    python tools/check_decoders.py PICTURE [ultralytics] [yolov5] [yolox] [transformers]

Install the frameworks in a venv of their own. The networks have random weights, so nothing is
downloaded. A row gives the share of the framework's boxes that we find too, with the same class.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch

from rat_core.runtime.pretrained import export_detector
from rat_core.vision.detector import open_detector

SIDE = 320  # px
KEPT = 40  # about this many of the best boxes are compared
PIXELS, SCORE = 2.0, 0.02  # the differences that resizing and rounding may make


def enlivened(network, sample):
    """An untrained network with outputs that depend on the picture."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        for module in network.eval().modules():
            module.training = isinstance(module, torch.nn.BatchNorm2d)
        network(torch.cat([sample, torch.zeros_like(sample), torch.rand_like(sample)]))
    return network.eval()


def sample_of(picture):
    return torch.tensor(cv2.dnn.blobFromImage(picture, 1 / 255, (SIDE, SIDE), swapRB=True))


def exported(network, path, metadata=None):
    sample = torch.zeros(1, 3, SIDE, SIDE)
    torch.onnx.export(network, (sample,), path, input_names=["images"], dynamo=False)
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, metadata or {})
    onnx.save(graph, path)
    return path


def ultralytics_cases(picture, folder):
    from ultralytics import RTDETR, YOLO

    for name, options in [
        ("yolov8n", {}),
        ("yolov8n", {"dynamic": True}),
        ("yolov8n", {"nms": True, "conf": 1e-6}),
        ("yolo11n-seg", {}),
        ("yolo11n-pose", {}),
        ("yolov10n", {}),
        ("yolo26n", {"nms": False}),
        ("rtdetr-l", {}),
    ]:
        kind = RTDETR if name.startswith("rtdetr") else YOLO
        model = kind(f"{name}.yaml")
        enlivened(model.model, sample_of(picture))
        model.model.pt_path = str(folder / f"{name}.pt")
        path = model.export(format="onnx", imgsz=SIDE, simplify=False, **options)

        def theirs(min_score, kind=kind, path=path):
            result = kind(path).predict(picture, imgsz=SIDE, conf=min_score, verbose=False)[0]
            return result.boxes.data.numpy()

        yield f"{name} {options or ''}", path, theirs


def yolov5_cases(picture, folder):
    import yolov5
    from yolov5.models.yolo import Detect, DetectionModel
    from yolov5.utils.augmentations import letterbox
    from yolov5.utils.general import non_max_suppression, scale_boxes

    network = DetectionModel(Path(yolov5.__file__).with_name("models") / "yolov5n.yaml")
    enlivened(network, sample_of(picture))
    next(each for each in network.modules() if isinstance(each, Detect)).export = True

    def theirs(min_score):
        fitted = letterbox(picture, SIDE, auto=False)[0]
        rows = non_max_suppression(network(sample_of(fitted))[0], min_score)[0]
        scale_boxes((SIDE, SIDE), rows[:, :4], picture.shape)
        return rows.numpy()

    yield "yolov5n", exported(network, folder / "v5.onnx", {"stride": "32"}), theirs


def yolox_cases(picture, folder):
    from yolox.data.data_augment import preproc
    from yolox.models import YOLOPAFPN, YOLOX, YOLOXHead
    from yolox.utils import demo_postprocess, multiclass_nms

    fitted, scale = preproc(picture, (SIDE, SIDE))
    sample = torch.tensor(fitted[None])
    network = enlivened(YOLOX(YOLOPAFPN(0.33, 0.25), YOLOXHead(1, 0.25)), sample)

    def theirs(min_score):
        network.head.decode_in_inference = False
        rows = demo_postprocess(network(sample).numpy(), (SIDE, SIDE))[0]
        boxes = np.c_[rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2] / scale
        return multiclass_nms(boxes, rows[:, 4:5] * rows[:, 5:], 0.45, min_score)

    for decodes in (False, True):
        network.head.decode_in_inference = decodes
        path = exported(network, folder / f"x{decodes}.onnx")
        yield f"yolox, decode_in_inference={decodes}", path, theirs


def transformers_cases(picture, folder):
    import transformers as hf

    backbone = hf.ResNetConfig(depths=[1] * 4, hidden_sizes=[32] * 4, out_indices=[4])
    small = {"encoder_layers": 1, "decoder_layers": 2, "num_labels": 5}
    wide = hf.RTDetrResNetConfig(depths=[1] * 4, hidden_sizes=[32] * 4, out_indices=[2, 3, 4])
    for name, config, processor in [
        (
            "detr",
            hf.DetrConfig(backbone_config=backbone, init_std=0.1, **small),
            hf.DetrImageProcessorPil(),
        ),
        (
            "rt-detr",
            hf.RTDetrConfig(backbone_config=wide, encoder_in_channels=[32] * 3, **small),
            hf.RTDetrImageProcessorPil(),
        ),
    ]:
        inputs = processor(images=picture[..., ::-1].copy(), return_tensors="pt")
        network = hf.AutoModelForObjectDetection.from_config(config)
        enlivened(network, inputs["pixel_values"]).save_pretrained(folder / name)
        processor.save_pretrained(folder / name)
        export_detector(str(folder / name), folder / f"{name}.onnx")

        def theirs(min_score, network=network, processor=processor, inputs=inputs):
            sizes = [picture.shape[:2]]
            (found,) = processor.post_process_object_detection(network(**inputs), min_score, sizes)
            return np.c_[found["boxes"], found["scores"], found["labels"]]

        yield name, folder / f"{name}.onnx", theirs


def compare(name, path, theirs, picture):
    detector = open_detector(path, "cpu")
    scores = detector.detect(picture, 1e-7).scores
    min_score = float(scores[min(KEPT, len(scores) - 1)])
    ours, rows = detector.detect(picture, 0.9 * min_score), theirs(min_score)
    boxes = np.clip(rows[:, :4], 0, picture.shape[1::-1] * 2)
    # An object that is listed for several classes counts once, with its best.
    best = np.unique(boxes, axis=0, return_index=True)[1]
    best = best[(boxes[best, 2:] > boxes[best, :2]).all(axis=1)]
    names = np.array([detector.classes[int(number)] for number in rows[best, 5]], object)
    same = (
        (np.abs(boxes[best, None] - ours.boxes).max(axis=2) < PIXELS)
        & (np.abs(ours.scores / rows[best, 4:5] - 1) < SCORE)
        & (names[:, None] == ours.classes)
    )
    count = len(np.unique(ours.boxes[ours.scores > min_score], axis=0))
    share = same.any(axis=1).mean()
    print(
        f"| {name} | {detector.layout.family} | {len(best)} | {count} | {share:.0%} |", flush=True
    )
    return share >= 0.9


def main(picture_file, *frameworks):
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    picture, passed = cv2.imread(picture_file), []
    print("| Export | Read as | Its boxes | Ours | The same |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for framework in frameworks:
            for case in globals()[f"{framework}_cases"](picture, Path(folder)):
                passed.append(compare(*case, picture))
    return not (passed and all(passed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
