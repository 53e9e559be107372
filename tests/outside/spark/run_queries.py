"""Runs queries on the views of deploy/spark, in one Spark that listens on loopback alone.

Standard input is a JSON list of [root, sessions, query], of which the first two are for `create_views`.
The output is a list with each one's columns and items, or its error.
"""

import json
import sys

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from tracedock_views import create_views

SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    # The run is too short for the optimising compiler to pay for itself.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC",
    "spark.driver.memory": "2g",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.jsonGenerator.ignoreNullFields": "false",
}

spark = SparkSession.builder.config(map=SETTINGS).getOrCreate()
answers = []
current = None
for root, sessions, query in json.load(sys.stdin):
    try:
        if (root, sessions) != current:
            create_views(spark, root, sessions)
            current = (root, sessions)
        table = spark.sql(query)
        rows = table.selectExpr("""to_json(struct(*), map('timestampFormat', "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"))""")
        answers.append({"columns": table.columns, "items": [json.loads(row[0]) for row in rows.collect()]})
    except (PySparkException, Py4JJavaError) as error:
        answers.append({"error": str(error)[:2000]})
json.dump(answers, sys.stdout)
