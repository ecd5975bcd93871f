"""
The stages of MTH
=================

The multi-texton histogram cuts an image to 64 colours and 18 orientations, keeps the 2x2 blocks
that hold a pair of equal colours, and counts where neighbours agree. The orientation map has the
colours of the histogram's last 18 bars.
"""

import matplotlib.pyplot as plt

from sktexton.datasets import load_samples
from sktexton.plotting import DescriptorDisplay

DescriptorDisplay.from_image(load_samples().data[57])
plt.show()
