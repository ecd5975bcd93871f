"""
Why two images match
====================

A turned, darkened part of a picture is found in the whole, and outlined where it lies.
"""

from PIL import Image, ImageEnhance
from skimage import data

from sktexton.plotting import MatchDisplay

picture = Image.fromarray(data.coffee())
part = picture.rotate(30, Image.BICUBIC).crop((170, 90, 430, 310))
display = MatchDisplay.from_images(ImageEnhance.Brightness(part).enhance(0.7), picture)
