"""The demo: scikit-learn's handwritten digits, as seen by cameras that are mounted askew."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits

from acclimate.evaluation import Evaluation, evaluate
from acclimate.evaluation.summary import table
from acclimate.runtime import Streams
from acclimate.training.fit import fit

STEPS, SIDE, UNSEEN_DIGITS, CORRECTIONS = 300, 20, 500, 3
GRAIN = 100  # of 255: one grainy frame leaves its angle in doubt, and a few do not
TRAINING_ANGLES, NEW_ANGLES = range(0, 271, 15), range(7, 270, 15)
INTRO = (
    "Each stream is a grainy camera that sees handwritten digits at its own angle, up to 270°. "
    "Both models are scored on digits and angles that neither was trained on; the blend "
    "works out each camera's angle from unlabelled samples. Data: Optical Recognition of "
    "Handwritten Digits (Alpaydin and Kaynak, UCI), as shipped with scikit-learn."
)


def run(folder: Path, steps: int = STEPS) -> Evaluation:
    """Write both models, the data and `report.html` to `folder`."""
    digits = load_digits()
    rng = np.random.default_rng(0)
    unseen, seen = np.split(rng.permutation(len(digits.target)), [UNSEEN_DIGITS])
    training = _cameras(
        digits, rng, {angle: rng.permutation(seen)[:400] for angle in TRAINING_ANGLES}
    )
    new = _cameras(digits, rng, {angle: rng.permutation(unseen)[:250] for angle in NEW_ANGLES})
    folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / "train.npz", **training)
    np.savez_compressed(folder / "new.npz", **new)

    adaptive, static = (fit(training, method=m, steps=steps) for m in ("auto", "static"))
    adaptive.save(folder / "adaptive")
    static.save(folder / "static")
    result = evaluate(adaptive, new, against=static, shuffles=2)
    result.to_html(folder / "report.html", title="Tilted cameras", intro=INTRO)
    return result


def corrections(folder: Path) -> str:
    """From `run`'s files: each camera's first mistake, asked again after each correction."""
    new, streams, asked = dict(np.load(folder / "new.npz")), Streams(folder / "adaptive"), []
    for camera in dict.fromkeys(new["stream"].tolist()):
        own = new["stream"] == camera
        for photo, digit in zip(new["x"][own], map(str, new["label"][own]), strict=True):
            if (answer := streams.predict(camera, photo)).prediction == digit:
                continue
            answers = [answer]
            for _ in range(CORRECTIONS):
                streams.learn(camera, photo, digit)
                answers.append(streams.predict(camera, photo))
            asked.append((camera, digit, answers))
            break
    camera, digit, answers = asked[0]
    right = np.sum([[a.prediction == truth for a in each] for _, truth, each in asked], axis=0)
    rows = [
        [f"a {digit} at {camera}", *(f"{a.prediction} ({a.confidence:.0%})" for a in answers)],
        [f"right, of {len(asked)} cameras' first mistakes", *map(str, right)],
    ]
    return table(["times corrected with `learn`", *map(str, range(CORRECTIONS + 1))], rows)


def _cameras(
    digits: Any, rng: np.random.Generator, shown: dict[int, NDArray[Any]]
) -> dict[str, Any]:
    def photo(index: int, angle: int) -> NDArray[Any]:
        digit = Image.fromarray((digits.images[index] * 255 / 16).astype(np.uint8))
        canvas = digit.resize((SIDE - 4,) * 2).crop((-2, -2, SIDE - 2, SIDE - 2))
        return np.asarray(canvas.rotate(angle, Image.Resampling.BILINEAR))

    pairs = [(index, angle) for angle, indices in shown.items() for index in indices]
    photos = np.stack([photo(*pair) for pair in pairs])
    return {
        "x": rng.normal(photos, GRAIN).clip(0, 255).astype(np.uint8),
        "label": digits.target[[index for index, _ in pairs]],
        "stream": np.array([f"{angle} degrees" for _, angle in pairs]),
    }
