from . import datasets as datasets
from . import metrics as metrics
from .descriptors import GLCMTransformer as GLCMTransformer
from .descriptors import IIFWeighter as IIFWeighter
from .descriptors import MTCDTransformer as MTCDTransformer
from .descriptors import MTHTransformer as MTHTransformer
from .descriptors import TCMTransformer as TCMTransformer
from .descriptors import TextonCounter as TextonCounter
from .descriptors import TFIIFTransformer as TFIIFTransformer
from .images import read_image as read_image
from .pipelines import make_retrieval_pipeline as make_retrieval_pipeline
from .retrieval import KNNReRanker as KNNReRanker
from .retrieval import Retriever as Retriever
from .retrieval import retrieve as retrieve

__version__: str
