version: str
BAD_LENGTH: int
BAD_LABEL: int

# Each `object` is a DLPack capsule.
class Call:
    def __init__(
        self,
        scores: object,
        labels: object,
        frame_lengths: object,
        label_lengths: object,
        logits: bool,
        blank: int,
        max_labels: int,
        stream: int,
        /,
    ) -> None: ...
    def workspace_bytes(self) -> int: ...
    def alignment_workspace_bytes(self) -> int: ...
    def forward(
        self, workspace: object, costs: object, statuses: object | None, zero_infinity: bool, for_backward: bool, /
    ) -> None: ...
    def backward(
        self,
        workspace: object,
        weights: object,
        gradients: object,
        fastemit_lambda: float,
        clamp: float,
        norm_by_times: bool,
        /,
    ) -> None: ...
    def align(self, workspace: object, frames: object, path_scores: object, statuses: object, /) -> None: ...
