"""The Docker runtime. Nothing is mounted from the host, so a remote engine and Docker Desktop work too."""

import logging
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from docker.errors import APIError, DockerException, NotFound

from everdict_dagster.records.base.errors import SetupError, StoppedError
from everdict_dagster.records.base.once import MadeOnce
from everdict_dagster.sandbox import engines, images
from everdict_dagster.sandbox.box import BoxSpec, Channel
from everdict_dagster.sandbox.launch import worker_arguments
from everdict_dagster.store import owners

OWNER_LABEL = "everdict.owner"
NOBODY = "65534:65534"
MAX_PROCESSES = 256
_TO_INSTALL = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"]
_FRAME = struct.Struct(">BxxxL")  # the attach stream's header: which stream, and how many bytes
_STDOUT = 1

logger = logging.getLogger(__name__)


class DockerRuntime:
    def __init__(self, name: str = "docker", host: str | None = None) -> None:
        self.name, self._host = name, host
        self._has_answered = False

    @contextmanager
    def _talking(self, purpose: str) -> Iterator[None]:
        try:
            yield
            self._has_answered = True
        except APIError as cause:
            raise SetupError(f"Docker cannot {purpose}: {cause.explanation}") from cause
        except (DockerException, OSError) as cause:
            if self._has_answered:
                raise _engine_lost(cause) from cause
            raise SetupError(
                f"No Docker engine answers{f' at {self._host}' if self._host else ''}, and code runs in Docker by "
                "default. Either start Docker (or point DOCKER_HOST at an engine), or, if you trust the code, run "
                "it on this machine with `--runtime local` (or EVERDICT_RUNTIME=local, or `runtime: local` in "
                f"everdict.yaml). Docker said: {cause}"
            ) from cause

    @MadeOnce
    def _api(self) -> Any:
        return engines.connect(self._host)

    def version(self) -> str:
        with self._talking("give its version"):
            return str(self._api.version()["Version"])

    def has_image(self, image: str) -> bool:
        with self._talking(f"look for the image {image}"), suppress(NotFound):
            return bool(self._api.inspect_image(image))
        return False

    def bake(self, recipe: str, tag: str, *, network: str | None = None, log: Callable[[str], None]) -> None:
        with self._talking(f"bake the image {tag}"):
            images.bake(self._api, recipe, tag, network=network, log=log)

    def has(self, spec: BoxSpec) -> bool | None:
        try:
            return self.has_image(spec.image or images.DEFAULT_IMAGE)
        except SetupError:
            return None

    def prepare(self, spec: BoxSpec) -> None:
        image = spec.image or images.DEFAULT_IMAGE
        if not self.has_image(image):
            if spec.image and spec.image.startswith("everdict-"):  # ours are baked; a registry's would be a stranger's
                raise SetupError(f"There is no image {image}. Make it with `everdict image bake --tag {image}`.")
            logger.info("%s the image %s. This happens once.", "Pulling" if spec.image else "Baking", image)
            if spec.image:
                with self._talking(f"pull the image {image}"):
                    images.pull(self._api, image)
            else:
                self.bake(images.dockerfile(images.default_base()), image, log=logger.debug)
        with self._talking("list its containers"):
            for container in self._api.containers(all=True, filters={"label": OWNER_LABEL}):
                if owners.is_gone(container["Labels"][OWNER_LABEL]):
                    _remove(self._api, container["Id"])

    def start(self, spec: BoxSpec) -> Channel:
        image = spec.image or images.DEFAULT_IMAGE
        # Commands that share a box get no folder in common to write in.
        root = "/cases" if spec.shared else "/tmp"
        # A judge only reads. An agent installs things, as its image's user.
        locked = {"read_only": True, "tmpfs": {root: f"rw,exec,nosuid,mode=1777,size={spec.memory_mb // 2}m"}}
        with self._talking(f"start {image} (it needs python3; `everdict image bake --base` adds it)"):
            limits = self._api.create_host_config(
                auto_remove=True,
                network_mode=None if spec.network else "none",
                **({"cap_add": _TO_INSTALL} if spec.lasting else locked),
                ipc_mode="none" if spec.shared else "private",
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                mem_limit=spec.memory_mb << 20,
                memswap_limit=spec.memory_mb << 20,
                pids_limit=MAX_PROCESSES * (8 if spec.shared or spec.lasting else 1),
                log_config={"type": "none"},
            )
            # An open stdin without `detach` sets StdinOnce: if this process dies, so does the container.
            created = self._api.create_container(
                image,
                entrypoint=["python3"],
                command=worker_arguments(spec, root=root, contained=True),
                user=None if spec.lasting else NOBODY,
                working_dir="/",
                environment={"LANG": "C.UTF-8", "PYTHONUTF8": "1"},
                stdin_open=True,
                labels={OWNER_LABEL: owners.this_process()},
                host_config=limits,
                use_config_proxy=False,  # a proxy's address can hold a password
                healthcheck={"test": ["NONE"]},
            )
            try:
                return _Container(self._api, created["Id"])
            except BaseException:
                _remove(self._api, created["Id"])
                raise


class _Container:
    def __init__(self, api: Any, container: str) -> None:
        self._api, self._container = api, container
        self._stream = engines.attach(api, container)
        self._stderr = b""
        api.start(container)

    def chunks(self) -> Iterator[bytes]:
        """The SDK's own reader makes three system calls for each of the engine's frames."""
        buffer = bytearray()
        while data := self._stream.read():
            buffer += data
            while len(buffer) >= _FRAME.size:
                stream, size = _FRAME.unpack_from(buffer)
                if len(buffer) < _FRAME.size + size:
                    break
                content = bytes(buffer[_FRAME.size : _FRAME.size + size])
                del buffer[: _FRAME.size + size]
                if stream == _STDOUT:
                    yield content
                else:
                    self._stderr = (self._stderr + content)[-4000:]

    def write(self, data: bytes) -> None:
        self._stream.write(data)

    def last_words(self) -> str:
        return self._stderr.decode(errors="replace").strip()

    def check_runtime(self) -> None:
        try:
            self._api.ping()
        except (DockerException, OSError) as cause:
            raise _engine_lost(cause) from cause

    def close(self, process_groups: list[int]) -> None:
        _remove(self._api, self._container)
        self._stream.close()


def _engine_lost(cause: Exception) -> StoppedError:
    return StoppedError(
        "The Docker engine stopped answering. What was finished is stored; once it is back, the same command "
        f"resumes the work. Docker said: {cause}"
    )


def _remove(api: Any, container: str) -> None:
    """Returns once it is gone. If the engine is down, a later `prepare` removes it."""
    with suppress(DockerException, OSError):
        try:
            api.remove_container(container, force=True, v=True)
        except APIError as refusal:
            if refusal.status_code == 409:  # its own removal is under way
                api.wait(container, condition="removed", timeout=30)
