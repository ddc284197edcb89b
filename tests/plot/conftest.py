import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def figures():
    """Every figure that a test made is drawn, since Matplotlib parses text only then, and closed."""
    pyplot.switch_backend("agg")
    yield
    try:
        for number in pyplot.get_fignums():
            pyplot.figure(number).draw_without_rendering()
    finally:
        pyplot.close("all")
