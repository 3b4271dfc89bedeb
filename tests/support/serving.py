"""A real `everdict serve`, as a fixture."""

import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2

from tests.support.folder import EVERDICT, Folder
from tests.support.processes import running
from tests.support.services import screenshot


@dataclass
class Server:
    folder: Folder
    process: subprocess.Popen
    url: str
    second_line: str

    def token(self, name="ann", role="member", workspace=None, **options):
        return self.folder.open(workspace=workspace).access.create_token(name, role=role, **options)[0]

    def client(self, *who, **options):
        return httpx2.Client(
            base_url=self.url, headers={"authorization": f"Bearer {self.token(*who, **options)}"}, timeout=60
        )


@contextmanager
def serving(folder, command=("serve",), **options):
    with running(
        EVERDICT, *command, "--port", 0, cwd=folder.path, stdout=subprocess.PIPE, text=True, **options
    ) as process:
        url = re.search(r"http://[\d.]+:\d+", process.stdout.readline())[0]
        yield Server(folder, process, url, process.stdout.readline())
        process.stdout.close()


@contextmanager
def signed_in(folder, page):
    """`everdict view`, with the browser on its home page."""
    with serving(folder, ("view", "--no-browser")) as server:
        page.goto(re.search(r"http://\S+", server.second_line)[0])
        yield server


def fits_both_widths(page, name):
    for width, scheme in ((375, "dark"), (1440, "light")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        screenshot(page, f"{name}-{width}")
