"""An exported model, from raw input to answers, without Acclimate or its checks of samples."""

import json

import numpy as np
from PIL import Image, ImageOps


class Stream:
    """One stream of an `onnxruntime.InferenceSession`."""

    def __init__(self, session):
        self.session = session
        metadata = session.get_modelmeta().custom_metadata_map
        self.about = {key: json.loads(value) for key, value in metadata.items()}
        self.state = np.zeros((1, self.about["state_size"]), np.float32)

    def learn(self, raw, label):
        self.predict(
            raw, label=np.int64([self.about["labels"].index(label)]), adapt=np.float32([0])
        )

    def predict(self, raw, **optional):
        x = prepare(raw, self.about["preprocessor"])
        outputs = self.session.run(None, {"state": self.state, "x": x[None], **optional})
        if not all(np.isfinite(output).all() for output in outputs):
            raise ValueError("unusable sample")
        probabilities, _weight, self.state = outputs
        return dict(zip(self.about["labels"], probabilities[0].tolist(), strict=True))


def prepare(raw, how):
    if how["kind"] == "image":  # uint8, H x W or H x W x 3
        return image(np.atleast_3d(raw).astype(np.int64), how)
    if how["kind"] == "table":  # a dict of numbers and text, with None for a missing cell
        numbers = np.array([raw[name] for name in how["numbers"]], np.float64)
        missing = np.isnan(numbers)
        parts = [np.where(missing, 0, scale(numbers, **how["scaler"])), missing[how["flagged"]]]
        for name, levels in zip(how["categories"], how["levels"], strict=True):
            parts.append(
                [level == ("" if raw[name] is None else str(raw[name])) for level in levels]
            )
        if how.get("scores"):
            scores = [raw[name] for name in how["scores"]]
            if "complement" in how:
                scores.insert(how["complement"], 1 - sum(scores))
            scores = np.maximum(scores, 1e-5)
            parts.append(np.log(scores / scores.sum()))
        return np.concatenate(parts).astype(np.float32)
    # A vector, or a window as channels x time with its channels in the order of how["columns"].
    return scale(np.asarray(raw, np.float64).T, **how["scaler"]).T.astype(np.float32, order="C")


def scale(values, centre, spread, knee):
    factor = np.array([s and 1 / (s * knee) for s in spread])  # 0 for a constant column
    return knee * np.arcsinh((values - centre) * factor)


def image(pixels, how):
    if pixels.shape[2] > how["channels"]:  # colour to grey
        pixels = ((pixels @ [19595, 38470, 7471] + 0x8000) >> 16)[..., None]
    side = how["shortest_side"]  # if set, only the centre is kept
    zoom = side and min(pixels.shape[:2]) / side
    size = how["height"], how["width"]
    taller, wider = np.subtract(pixels.shape[:2], size)
    for axis in (0, 1) if taller > max(0, 2 * wider) else (1, 0):  # in Pillow 13's order
        pixels = resize_rows(pixels.swapaxes(0, axis), size[axis], zoom).swapaxes(0, axis)
    pixels = np.broadcast_to(pixels, (*size, how["channels"]))
    return pixels.transpose(2, 0, 1).astype(np.uint8, order="C")


def resize_rows(pixels, size, zoom):
    """Pillow's bicubic filter, to the bit, for images under six times the model's size."""
    rows = len(pixels)
    margin = max(0, (rows - size * zoom) / 2) if zoom else 0
    first, last = np.float32([margin, rows - margin])
    step = float(last - first) / size
    centres = float(first) + (np.arange(size)[:, None] + 0.5) * step
    d = np.abs(np.arange(rows) + 0.5 - centres) / max(step, 1)
    near, far = (1.5 * d - 2.5) * d * d + 1, -0.5 * (((d - 5) * d + 8) * d - 4)
    weights = np.select([d < 1, d < 2], [near, far])
    weights = np.rint(weights / weights.sum(1, keepdims=True) * 2**22).astype(np.int64)
    return ((np.tensordot(weights, pixels, 1) + 2**21) >> 22).clip(0, 255)


def photo(file, how):
    """The finished `x`, to use in place of `prepare`'s."""
    with Image.open(file) as opened:
        if "draft" in how:
            opened.draft(None, (how["draft"], how["draft"]))
        picture = ImageOps.exif_transpose(opened).convert("L" if how["channels"] == 1 else "RGB")
    size, full, box = np.array([how["width"], how["height"]]), np.array(picture.size), None
    if "resample" in how and (how["shortest_side"] or "stretched" in how):  # in whole pixels
        resized = how.get("stretched", [])[::-1] or how["shortest_side"] * full // min(full)
        corner = (resized - size) // 2
        box = (*(corner * full / resized), *((corner + size) * full / resized))
    elif how["shortest_side"]:
        corner = np.maximum(0, (full - size * (min(full) / how["shortest_side"])) / 2)
        box = (*corner, *(full - corner))
    picture = picture.resize(tuple(size), how.get("resample", 3), box, reducing_gap=3.0)
    return np.atleast_3d(picture).transpose(2, 0, 1).copy()
