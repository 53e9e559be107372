"""Runs the SQL on standard input in a DuckDB that can read S3, and prints the last statement's rows as JSON.

Usage: duckdb_s3.py ENDPOINT KEY, where KEY is both the access key and the secret.
"""

import json
import sys

import duckdb
import s3fs

endpoint, key = sys.argv[1:]
# S3 comes from a pinned package, since DuckDB would download its own extension for it.
connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
connection.register_filesystem(s3fs.S3FileSystem(key=key, secret=key, endpoint_url=endpoint))
json.dump(connection.execute(sys.stdin.read()).fetchall(), sys.stdout)
