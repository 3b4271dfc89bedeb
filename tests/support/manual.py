"""The manual's pages and schema."""

import json

from tests.support.folder import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))


SCHEMA = json.loads((ROOT / "docs/everdict.schema.json").read_text())
