"""Writes samply's symbol file for one program of a profile, from `nm`: symbol_file.py PROGRAM PROFILE OUTPUT"""

import json
import subprocess
import sys
import uuid
from pathlib import Path

program, profile_path, output_path = sys.argv[1:]
profile = json.loads(Path(profile_path).read_text())
library = next(library for library in profile["libs"] if library["name"] == program)
names = []
symbols = []
addresses = []
for line in subprocess.check_output(["nm", "--numeric-sort", "--print-size", program], text=True).splitlines():
    match line.split():
        case [start, size, "T", name]:
            symbol = {"rva": int(start, 16), "size": int(size, 16), "symbol": len(names)}
            addresses += [[symbol["rva"] + offset, len(symbols)] for offset in range(symbol["size"])]
            symbols.append(symbol)
            names.append(name)
entry = {
    "debug_name": library["debugName"],
    "debug_id": str(uuid.UUID(library["breakpadId"][:32])),
    "code_id": library["codeId"],
    "symbol_table": symbols,
    "known_addresses": addresses,
}
Path(output_path).write_text(json.dumps({"string_table": names, "data": [entry]}))
