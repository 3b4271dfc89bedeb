"""Which runs of which watched file belong to which evaluation."""

from pydantic import Field

from everdict_dagster.records.base.record import Record


class Arrival(Record):
    """One state of a watched file."""

    location: str
    size: int
    digest: str
    """Of its first `size` bytes, which leave out a line that was still being written."""
    evaluation: str | None = None
    """None if it brought nothing to judge."""
    unreadable: bool = False
    continues: int | None = None
    """The number in the log of the arrival that it has grown from."""
    first: str | None = None
    """The key of the file's first run, by which it is known under another name."""
    last: str | None = None
    new: list[str] = Field(default_factory=list)
    """The keys of the runs that it added, sampled or not."""
    taken: dict[int, str] = Field(default_factory=dict)
    """The keys of its evaluation's runs, by their place among the file's."""
