"""The items of an output that people judge, and scoring a new output by what they said of an old one."""

from everdict_dagster.judgments.items import OutputItem, output_items
from everdict_dagster.judgments.matching import OutputScore, score_output

__all__ = ["OutputItem", "OutputScore", "output_items", "score_output"]
