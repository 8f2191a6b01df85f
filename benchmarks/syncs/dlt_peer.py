"""dlt at its fastest: Arrow tables, CSV loading and upsert. It is run as a script, and prints each load's seconds."""

import os
import sys
import tempfile
import time

import dlt
import orjson
import pyarrow
import requests

TIME = pyarrow.timestamp("us", tz="UTC")


def orders(url, accounts, version):
    with requests.Session() as session:
        for account in range(accounts):
            path, records = f"/{version}/{account}/0", []
            while path:
                page = orjson.loads(session.get(url + path).content)
                path = page["next"]
                records += page["items"]
            table = pyarrow.Table.from_pylist(records)
            for name in ("created_at", "updated_at"):
                table = table.set_column(table.schema.get_field_index(name), name, table[name].cast(TIME))
            yield table.append_column("account", pyarrow.repeat(account, len(table)))


def main(url, accounts):
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", RUNTIME__LOG_LEVEL="ERROR")
    with tempfile.TemporaryDirectory() as folder:
        destination = dlt.destinations.postgres(os.environ["DATABASE_URL"].replace("postgres@", "postgres:none@"))
        pipeline = dlt.pipeline("bench", folder, destination=destination, dataset_name="dlt", dev_mode=True)
        for version in (1, 2):
            began, cpu_began = time.monotonic(), time.process_time()
            resource = dlt.resource(
                orders(url, int(accounts), version),
                name="orders",
                primary_key=("account", "number"),
                write_disposition={"disposition": "merge", "strategy": "upsert"},
            )
            pipeline.run(resource, loader_file_format="csv")
            took, cpu = time.monotonic() - began, time.process_time() - cpu_began
            with pipeline.sql_client() as client:
                ((rows, changed),) = client.execute_sql("SELECT count(*), sum(version - 1) FROM orders")
            print(took, rows, changed, cpu)


if __name__ == "__main__":
    main(*sys.argv[1:])
