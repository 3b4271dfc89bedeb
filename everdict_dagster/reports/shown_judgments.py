"""How people's judgments show in a notebook."""

from collections.abc import Iterable, Sequence

from everdict_dagster.records.data.judgments import JudgeClass, Judgment, JudgmentPage, JudgmentWithCopy, Recording
from everdict_dagster.reports.page import Page
from everdict_dagster.reports.people import classes_page, judgments_page, recording_page
from everdict_dagster.reports.shown import Row, Shown, ShownList


def _page_of(judgments: Sequence[Judgment]) -> Page:
    return judgments_page(JudgmentPage.model_construct(data=list(judgments), has_more=False, next_cursor=None))


def _rows_of(judgments: Iterable[Judgment]) -> Iterable[Row]:
    return ({**dict(one), "person": one.person} for one in judgments)


class _OfJudgments(Shown):
    def _columns(self) -> Sequence[str]:
        return [*Judgment.model_fields, "person"]


class ShownJudgment(Judgment, Shown):
    def _page(self) -> Page:
        return _page_of([self])


class ShownJudgmentWithCopy(JudgmentWithCopy, Shown):
    def _page(self) -> Page:
        return _page_of([self])


class ShownJudgments(ShownList[Judgment]):
    _item = Judgment

    def _page(self) -> Page:
        return _page_of(self)

    def _rows(self) -> Iterable[Row]:
        return _rows_of(self)


class ShownJudgmentPage(JudgmentPage, _OfJudgments):
    def _page(self) -> Page:
        return judgments_page(self)

    def _rows(self) -> Iterable[Row]:
        return _rows_of(self.data)


class ShownRecording(Recording, _OfJudgments):
    def _page(self) -> Page:
        return recording_page(self)

    def _rows(self) -> Iterable[Row]:
        return _rows_of(self.judgments)


class ShownClass(JudgeClass, Shown):
    def _page(self) -> Page:
        return classes_page([self])


class ShownClasses(ShownList[JudgeClass]):
    _item = JudgeClass

    def _page(self) -> Page:
        return classes_page(self)
