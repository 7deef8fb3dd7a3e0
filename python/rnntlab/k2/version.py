"""What icefall writes about k2 into its logs and checkpoints."""

import torch

import rnntlab

__version__ = f"rnntlab {rnntlab.__version__}"
__build_type__ = "rnntlab"
__git_sha1__ = ""
__git_date__ = ""

with_cuda = torch.backends.cuda.is_built()
