"""A real `everdict serve`, as a fixture."""

import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2

from tests.support.folder import EVERDICT, Folder
from tests.support.processes import running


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
def serving(folder, *arguments):
    with running(
        EVERDICT, "serve", "--port", 0, *arguments, cwd=folder.path, stdout=subprocess.PIPE, text=True
    ) as process:
        url = re.search(r"http://\S+", process.stdout.readline())[0]
        yield Server(folder, process, url, process.stdout.readline())
        process.stdout.close()
