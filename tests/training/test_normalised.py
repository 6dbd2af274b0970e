import numpy as np
import torch

import acclimate
from acclimate.nn.normaliser import RunningNormaliser, moments


def test_a_streams_gain_and_offset_go_and_its_categories_stay():
    torch.manual_seed(0)
    x = torch.randn(400, 3)
    normaliser = RunningNormaliser(moments(x[:, :2]).mean(0))
    state = torch.zeros(2, normaliser.state_size)
    for row in x:
        scaled, state = normaliser(state, torch.stack([row, 2 * row + 1]), torch.ones(2))
    torch.testing.assert_close(scaled[0, :2], scaled[1, :2], atol=0.1, rtol=0)
    assert scaled[:, 2].tolist() == [row[2], 2 * row[2] + 1]


def test_it_is_saved_and_answers_like_any_model(make_table, tmp_path):
    training, new = make_table(streams=12), make_table(streams=12, seed=1)
    acclimate.fit(training, method="normalised", steps=40).save(tmp_path)
    with acclimate.Streams(tmp_path) as streams:
        answers = streams.predict_many(new.stream, new)
        alone = streams.predict_many([str(k) for k in new.index], new)
    right, right_alone = (np.mean(new.label == [a.prediction for a in e]) for e in (answers, alone))
    assert right > 0.85 > 0.75 > right_alone


def test_it_takes_images(images):
    model = acclimate.fit(images, method="normalised", steps=30)
    assert model.state_size == 3
    assert acclimate.evaluate(model, images, scenarios="clean").average > 90
