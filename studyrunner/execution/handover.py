"""How a launcher gives its study to a driver that is already starting: over a socket pair."""

import json
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Handover:
    study: Path  # prepared, and locked
    data: Path
    import_path: list[str]  # the launcher's, where a user's own models are
    lock: int  # open descriptors, of which the driver gets copies
    log: int

    def send(self, channel: socket.socket) -> None:
        socket.send_fds(channel, [b"\n"], [self.lock, self.log])
        channel.sendall(json.dumps([str(self.study), str(self.data), self.import_path]).encode())
        channel.shutdown(socket.SHUT_WR)

    @classmethod
    def receive(cls, channel: socket.socket) -> Self:
        lock, log = socket.recv_fds(channel, 1, 2)[1]
        with channel.makefile("rb") as rest:
            study, data, import_path = json.load(rest)
        return cls(Path(study), Path(data), import_path, lock, log)
