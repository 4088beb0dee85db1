"""[video]."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from wmplan.core.options import Positive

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
    backbone: str = "facebook/dinov2-small"  # "none" leaves out what needs one
    background_backbone: str = ""  # empty: the error where the reference stands still
    video_backbone: str = ""  # of whole clips; empty: the backbone's frames, pooled
    size: Annotated[int, Meta(ge=32, le=1024)] = 112  # of frames, for backbones that take any size
    jepa_scale: Positive = 0.4
    colour: Annotated[str, Meta(pattern="^(#[0-9a-fA-F]{6})?$")] = ""  # to track; empty: of what moves most
    # These are module:object.
    perceptual: str = ""
    features: str = ""
    judges: dict[Judged, str] = field(default_factory=dict)
    # Of a run.
    clips: Annotated[int, Meta(ge=2, le=2000)] = 32
    frames: Annotated[int, Meta(ge=3, le=500)] = 16
