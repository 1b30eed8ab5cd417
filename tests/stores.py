"""A real PostgreSQL and a real SeaweedFS, which the whole test run shares."""

import atexit
import functools
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import boto3
import botocore
import psycopg
import pytest
from botocore.config import Config

from tests.processes import Process, free_port, listening
from worldloom.journal.options import JournalOptions

NOBODY = 65534
BUCKET = "worlds"
# Nothing may fall back on the developer's own account, or ask a cloud's metadata service for one.
S3_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def program(name):
    """Without it the test is skipped, which in CI is a failure."""
    script = Path(__file__).parents[1] / "tools" / "find-program"
    found = subprocess.run([script, name], capture_output=True, text=True)
    if found.returncode:
        pytest.skip(found.stderr)
    return Path(found.stdout.strip()).resolve()


def scratch_folder():
    """Not under pytest's, which only its own user may enter."""
    folder = Path(tempfile.mkdtemp(prefix="worldloom-test-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class Postgres(Process):
    def __init__(self, primary=None):
        """With a primary, this is its standby."""
        self.port, folder, server = free_port(), scratch_folder(), program("postgres")
        self.data, as_user = folder / "data", []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            os.chown(folder, NOBODY, NOBODY)
            as_user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        if primary:
            setup = [server.with_name("pg_basebackup"), "-d", primary.url("postgres"), "-R", "--checkpoint=fast"]
        else:
            setup = [server.with_name("initdb"), "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale"]
        subprocess.run(
            ["setpriv", *as_user, *setup, "-D", "data", "-N"], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
        command = [server, "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        super().__init__(command, folder / "log", self._answers, setpriv=[*as_user, "--pdeathsig=QUIT"])

    def url(self, name):
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """A schema, which is much quicker to make."""
        name = f"test_{secrets.token_hex(6)}"
        self.run(f"CREATE SCHEMA {name}")
        return self.url(f"postgres?options=-csearch_path%3D{name}")

    def run(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def crash(self):
        """Every backend exits at once, and the next start replays the log."""
        self.stop(signal.SIGQUIT)

    def _answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


class Seaweed(Process):
    def __init__(self):
        folder, self.port = scratch_folder(), free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        key, secret = S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"], S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"]
        user = {"name": "test", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [program("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-s3", "-s3.config=s3.json", f"-s3.port={self.port}", "-s3.port.iceberg=0"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=32"]
        command += ["-master.electionTimeout=500ms", "-master.heartbeatInterval=50ms", "-volume.minFreeSpace=0"]
        command += [f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock"]
        ports = ["s3.port.grpc"] + [
            f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        command += [f"-{name}={free_port()}" for name in ports]
        super().__init__(command, folder / "log", self._answers)
        config = Config(retries={"total_max_attempts": 1}, read_timeout=10)
        self.client = boto3.Session().client("s3", endpoint_url=self.endpoint, config=config)

    def crash(self):
        self.kill()

    def keys(self, store):
        """Those under an s3:// address."""
        prefix = store.removeprefix(f"s3://{BUCKET}/") + "/"
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", ())]

    def _answers(self):
        try:
            if not listening(self.port):
                return False
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            self.client.put_object(Bucket=BUCKET, Key="probe", Body=b"probe")
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return False
        return True


@functools.cache
def stores():
    """Both servers, started on first use."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(S3_ENVIRONMENT)
    seaweed = Seaweed().launch()
    atexit.register(seaweed.kill)
    postgres = Postgres().launch()
    atexit.register(postgres.crash)
    return postgres.wait_ready(), seaweed.wait_ready()


def cluster_options(data):
    """An empty journal on PostgreSQL and S3."""
    postgres, seaweed = stores()
    return JournalOptions(data, postgres.new_database(), f"s3://{BUCKET}/{secrets.token_hex(6)}", seaweed.endpoint)
