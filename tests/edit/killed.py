"""STEP ARGUMENTS...: runs packtool, and is killed just before that one of its changes to a disk or a bucket."""

import os
import signal
import sys
import threading

from packtool.cli.main import main
from packtool.storage.remote import RemotePlace

left, lock = int(sys.argv[1]), threading.Lock()


def counted(call):
    def attempt(*arguments, **more):
        global left
        with lock:
            left -= 1
            if left == 0:
                os.kill(os.getpid(), signal.SIGKILL)
        return call(*arguments, **more)

    return attempt


if any(word.startswith("s3://") for word in sys.argv):
    stage = RemotePlace.stage
    RemotePlace.stage = lambda place, data: counted(stage(place, data))
    RemotePlace.receive, RemotePlace.remove = counted(RemotePlace.receive), counted(RemotePlace.remove)
else:
    os.replace, os.remove = counted(os.replace), counted(os.remove)
main(sys.argv[2:])
