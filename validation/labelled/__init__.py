"""Reading labelled pictures: poses, boxes and classes."""

from zoo.validation.labelled.pose_files import read_poses
from zoo.validation.labelled.poses import LabelledFrame, LabelledPoses

__all__ = ["LabelledFrame", "LabelledPoses", "read_poses"]
