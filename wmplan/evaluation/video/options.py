"""The settings under [video]."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from wmplan.core.options import Positive

NO_BACKBONE = ("", "none")
Judged = Literal[
    "image_quality",
    "aesthetic_quality",
    "interaction_quality",
    "perspectivity",
    "instruction_following",
    "semantic_alignment",
]


@dataclass(frozen=True)
class VideoConfig:
    # Each is a Hugging Face name or a folder.
    backbone: str = "facebook/dinov2-small"  # "none" leaves out the metrics that need one
    background_backbone: str = ""  # if empty, the pixel error is taken where the reference is static
    video_backbone: str = ""  # embeds whole clips; if empty, the backbone's frame embeddings are pooled
    size: Annotated[int, Meta(ge=32, le=1024)] = 112  # of frames, for backbones that take any size
    jepa_scale: Positive = 0.4
    # The colour of the object to track. If empty, it is the colour of what moves most in the reference.
    colour: Annotated[str, Meta(pattern="^(#[0-9a-fA-F]{6})?$")] = ""
    # These are module:object.
    perceptual: str = ""
    features: str = ""
    judges: dict[Judged, str] = field(default_factory=dict)
    # These apply only to the clips of a run.
    clips: Annotated[int, Meta(ge=2, le=2000)] = 32
    frames: Annotated[int, Meta(ge=3, le=500)] = 16
    # The published metrics.
    lpips: str = ""  # VGG-16, by name or folder, or "none". If empty, timm's, unless the backbone is "none"
    i3d: str = ""  # the path of i3d_torchscript.pt, for FVD. Loading it runs its code
    fvd_frames: Annotated[int, Meta(ge=10, le=500)] = 16
