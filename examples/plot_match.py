"""
Geometric verification
======================

A rotated, darkened part of a picture is found in the whole, and outlined where it lies. The dots
are the inliers: the pairs of similar keypoints that one transformation explains.
"""

from PIL import Image, ImageEnhance
from skimage import data

from sktexton.plotting import MatchDisplay

picture = Image.fromarray(data.coffee())
part = picture.rotate(30, Image.BICUBIC).crop((170, 90, 430, 310))
display = MatchDisplay.from_images(ImageEnhance.Brightness(part).enhance(0.7), picture)
