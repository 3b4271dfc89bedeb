"""The site's addresses. Every view has one."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode


def address(*parts: str, **query: object) -> str:
    """Under /ui. Whatever is None or empty is left out of the query."""
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    path = "/ui/" + "/".join(quote(part, safe="@") for part in parts)
    return f"{path}?{urlencode(given, doseq=True, quote_via=quote)}" if given else path


@dataclass(frozen=True)
class Links:
    """Those of one evaluation."""

    suite: str
    evaluation: str
    against: str | None = None
    site: str = ""

    def _to(self, *parts: str, **query: object) -> str:
        path = ("suites", self.suite, "evaluations", self.evaluation, *parts)
        return self.site.rstrip("/") + address(*path, **{"against": self.against} | query)

    def runs(self, **query: object) -> str:
        return self._to(**query)

    def run(self, case: str, *action: str, **query: object) -> str:
        return self._to("run", *action, case=case, **query)

    def failures(self, by: str | None = None) -> str:
        return self._to("failures", by=by)

    def scorecard(self) -> str:
        return self._to("scorecard")

    def review(self, queue: str, *parts: str, **query: object) -> str:
        return address("review", self.suite, self.evaluation, queue, *parts, **query)

    def of(self, other: str) -> Links:
        return Links(self.suite, other, site=self.site)
