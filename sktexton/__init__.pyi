from . import datasets as datasets
from . import metrics as metrics
from . import plotting as plotting
from .descriptors import GLCMTransformer as GLCMTransformer
from .descriptors import IIFWeighter as IIFWeighter
from .descriptors import ImageTransformer as ImageTransformer
from .descriptors import MTCDTransformer as MTCDTransformer
from .descriptors import MTHTransformer as MTHTransformer
from .descriptors import NeighborProjection as NeighborProjection
from .descriptors import PretrainedEmbedding as PretrainedEmbedding
from .descriptors import TCMTransformer as TCMTransformer
from .descriptors import TextonCounter as TextonCounter
from .descriptors import TextonEmbedding as TextonEmbedding
from .descriptors import TFIIFTransformer as TFIIFTransformer
from .images import read_image as read_image
from .index import ImageIndex as ImageIndex
from .matching import Match as Match
from .matching import match_images as match_images
from .pipelines import make_retrieval_pipeline as make_retrieval_pipeline
from .retrieval import GraphReRanker as GraphReRanker
from .retrieval import KNNReRanker as KNNReRanker
from .retrieval import LabelReRanker as LabelReRanker
from .retrieval import Retriever as Retriever
from .retrieval import retrieve as retrieve
from .retrieval import retrieve_like as retrieve_like

__version__: str
