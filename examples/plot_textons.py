"""
Textons, fixed and learned
==========================

A texton is a small pattern of pixels that recurs in images. The papers' descriptors count six fixed
ones. The embedding has 200 that were learned, of which these are the 56 for its larger windows.
"""

import matplotlib.pyplot as plt

from sktexton.datasets import load_samples
from sktexton.plotting import TextonDisplay

TextonDisplay.from_images(load_samples().data)
plt.show()
