import numpy as np

from detector.maths.trigonometry import sine_and_cosine


def test_agrees_with_the_library():
    angles = np.concatenate([np.linspace(-7, 7, 20001), np.random.default_rng(0).uniform(-1e7, 1e7, 20000)])
    sines, cosines = sine_and_cosine(angles)
    assert np.abs(sines - np.sin(angles)).max() < 1e-8
    assert np.abs(cosines - np.cos(angles)).max() < 1e-8


def test_huge_angles_stay_on_the_circle():
    sines, cosines = sine_and_cosine(np.geomspace(1e7, 1e308, 5000))
    assert np.abs(sines**2 + cosines**2 - 1).max() < 1e-8
