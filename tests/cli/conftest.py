import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def loans():
    """Income decides, housing helps, and age is noise."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": rng.normal(3000, 800, 240).round(2),
            "age": rng.integers(18, 80, 240),
            "housing": rng.choice(["own", "rent", "none"], 240),
        }
    )
    score = (frame["income"] - 3000) / 400 + (frame["housing"] == "own")
    return frame.assign(approved=np.where(rng.logistic(size=240) < score, "yes", "no"))
