"""A behaviour by dimension strip as one small image, which draws far faster than a chart."""

import base64
import io
from functools import cache

import numpy as np
from PIL import Image
from plotly.colors import get_colorscale, hex_to_rgb

from canviz.arrays import Array
from canviz.charts.style import DIVERGING, GATE_SCALE

_PIXELS = 4  # across each dimension, so that the gap between heads can be narrower than one


def strip_image(values: Array, heads: int, signed: bool) -> str:
    """A data URL. `values` [rows, dimensions] run from 0 to 1, or from -1 to 1 if `signed`."""
    level = np.round(((values + 1) / 2 if signed else values).clip(0, 1) * 254).astype(np.uint8)
    pixels = np.repeat(level, _PIXELS, axis=1)
    for boundary in np.arange(1, heads) * (pixels.shape[1] // heads):
        pixels[:, boundary - 1 : boundary + 1] = 255
    image, content = Image.fromarray(pixels), io.BytesIO()
    image.putpalette(_palette(signed))
    image.save(content, "PNG", transparency=255, compress_level=1)
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


@cache
def css_gradient(signed: bool) -> str:
    """The strip's colour scale, for its key."""
    return f"linear-gradient(to right, {', '.join(str(colour) for _, colour in _scale(signed))})"


def _scale(signed: bool) -> list[tuple[float, str]]:
    return DIVERGING if signed else list(get_colorscale(GATE_SCALE))


@cache
def _palette(signed: bool) -> bytes:
    stops, colours = zip(*_scale(signed), strict=True)
    channels = np.array([hex_to_rgb(colour) for colour in colours]).T
    shades = [np.interp(np.linspace(0, 1, 255), stops, channel) for channel in channels]
    return np.array(shades).T.astype(np.uint8).tobytes() + bytes(3)
