"""How the results of writing a judge show in a notebook."""

from collections.abc import Iterable
from dataclasses import asdict

from everdict_dagster.records.results.authoring import Preview, Trial, Validation, VersionListing
from everdict_dagster.reports.judges import preview_page, trial_page, validation_page
from everdict_dagster.reports.page import Page
from everdict_dagster.reports.shown import Row, Shown, ShownList


class ShownVersion(VersionListing, Shown):
    pass


class ShownVersions(ShownList[VersionListing]):
    _item = VersionListing


class ShownValidation(Validation, Shown):
    def _page(self) -> Page:
        return validation_page([self])


class ShownPreview(Preview, Shown):
    def _page(self) -> Page:
        return preview_page(self)

    def _rows(self) -> Iterable[Row]:
        return ({"slot": slot, "characters": n, "cut": self.cuts.get(slot, 0)} for slot, n in self.evidence.items())


class ShownTrial(Trial, Shown):
    def _page(self) -> Page:
        return trial_page(self)

    def _rows(self) -> Iterable[Row]:
        return map(asdict, self.scores)
