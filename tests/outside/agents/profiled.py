"""Burns CPU under Pyroscope's SDK until it is killed. Arguments: the server's URL and a token."""

import importlib
import sys

pyroscope = importlib.import_module("pyroscope")


def burn() -> int:
    return sum([index * index for index in range(100_000)])


pyroscope.configure(
    application_name="python-app",
    server_address=sys.argv[1],
    basic_auth_username="any",
    basic_auth_password=sys.argv[2],
    tags={"env": "ci"},
    upload_interval=1,
    mem_enabled=True,
)
with pyroscope.tag_wrapper({"phase": "hot"}):
    while True:
        burn()
