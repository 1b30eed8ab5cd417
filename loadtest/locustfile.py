"""Runs the load test's players under Locust's own command line: locust -f loadtest/locustfile.py -H HOST:PORT"""

from worldloom_loadtest.player import Player  # noqa: F401
